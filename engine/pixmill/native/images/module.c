/* The Python bindings of the image kernels. _images.pyi states the contract. */
#include "training.h" /* Python.h must come first */

#include "../jpeg/decoder.h"
#include "../lines/lzw.h"
#include "../lines/render.h"

typedef struct {
    PyObject_HEAD
    Workspace resizing;
    Decoder *decoder;
    bool busy; /* guarded by the GIL */
} DecoderObject;

static Bytes bytes_of(const Py_buffer *view) { return (Bytes){view->buf, (const uint8_t *)view->buf + view->len}; }

static PyObject *probe(PyObject *Py_UNUSED(module), PyObject *data) {
    Py_buffer view;
    if (PyObject_GetBuffer(data, &view, PyBUF_SIMPLE)) return NULL;
    Header header;
    bool taken = header_read(&header, bytes_of(&view), false);
    PyBuffer_Release(&view);
    if (!taken) Py_RETURN_NONE;
    return Py_BuildValue("iii", header.width, header.height, header.orientation);
}

static PyObject *expand_lzw(PyObject *Py_UNUSED(module), PyObject *args) {
    Py_buffer data, out;
    if (!PyArg_ParseTuple(args, "y*w*:expand_lzw", &data, &out)) return NULL;
    PyThreadState *thread = PyEval_SaveThread();
    bool done = lzw_expand(bytes_of(&data), out.buf, (size_t)out.len);
    PyEval_RestoreThread(thread);
    PyBuffer_Release(&data);
    PyBuffer_Release(&out);
    return PyBool_FromLong(done);
}

static const char *find_target_fault(const Py_buffer *view, const int rect[4]) {
    if (view->ndim != 3 || strcmp(view->format, "B") || (view->shape[0] != 1 && view->shape[0] != 3))
        return "out must be a uint8 array of shape (1, H, W) or (3, H, W)";
    if (view->shape[1] > MAX_TARGET_SIDE || view->shape[2] > MAX_TARGET_SIDE) return "out is too large";
    if (rect[0] < 0 || rect[1] < 0 || rect[2] < 1 || rect[3] < 1 || rect[2] > view->shape[2] - rect[0] ||
        rect[3] > view->shape[1] - rect[1])
        return "rect must be a non-empty (x, y, width, height) inside out";
    return NULL;
}

/* On success the caller releases `view`. */
static bool read_target(PyObject *item, Target *target, Py_buffer *view) {
    PyObject *out;
    float *box = target->box;
    int *rect = target->rect;
    if (!PyTuple_Check(item)) {
        PyErr_SetString(PyExc_TypeError, "a target must be a tuple (out, box, rect)");
        return false;
    }
    if (!PyArg_ParseTuple(item, "O(ffff)(iiii):target", &out, box, box + 1, box + 2, box + 3, rect, rect + 1, rect + 2,
                          rect + 3))
        return false;
    if (PyObject_GetBuffer(out, view, PyBUF_WRITABLE | PyBUF_C_CONTIGUOUS | PyBUF_FORMAT)) return false;
    const char *fault = find_target_fault(view, rect);
    if (fault) {
        PyBuffer_Release(view);
        PyErr_SetString(PyExc_ValueError, fault);
        return false;
    }
    target->pixels = view->buf, target->isolated = false;
    target->channels = (int)view->shape[0], target->height = (int)view->shape[1], target->width = (int)view->shape[2];
    return true;
}

static bool is_free(const DecoderObject *self) {
    if (self->busy) PyErr_SetString(PyExc_RuntimeError, "this Decoder is in use; give each thread its own");
    return !self->busy;
}

/* What one call is to do: decode the JPEG `file`, or else render `lines`. */
typedef struct {
    Bytes file;
    const Lines *lines;
    int orientation, isolate;
    const char *filter;
} Request;

static bool render(DecoderObject *self, const Request *request, Filter filter, Target *targets, int count,
                   AlphaRange *alpha) {
    if (!request->lines)
        return decoder_decode(self->decoder, request->file, request->orientation, filter, targets, count);
    for (int i = 0; i < count; i++) {
        if (targets[i].channels != targets->channels) return false;
        targets[i].isolated = request->isolate;
    }
    for (int i = 0; i < count; i += MAX_VIEWS)
        if (!render_lines(&self->resizing, request->lines, filter, targets + i, MIN(count - i, MAX_VIEWS), alpha))
            return false;
    return true;
}

static PyObject *run_request(DecoderObject *self, const Request *request, Target *targets, int count) {
    if (request->orientation < 1 || request->orientation > 8)
        return PyErr_Format(PyExc_ValueError, "orientation must be 1 to 8, not %d", request->orientation);
    if (!is_free(self)) return NULL;
    int filter = filter_named(request->filter);
    AlphaRange alpha = {255, 255};
    self->busy = true;
    PyThreadState *thread = PyEval_SaveThread();
    bool done = filter >= 0 && render(self, request, (Filter)filter, targets, count, &alpha);
    decoder_trim(self->decoder, MAX_KEPT_SCRATCH);
    PyEval_RestoreThread(thread);
    self->busy = false;
    if (!request->lines) return PyBool_FromLong(done);
    return done ? Py_BuildValue("ii", alpha.low, alpha.high) : Py_NewRef(Py_None);
}

static PyObject *fill_targets(PyObject *self, const Request *request, PyObject *given) {
    PyObject *items = PySequence_Tuple(given), *result = NULL;
    if (!items) return NULL;
    Py_ssize_t count = PyTuple_Size(items), held = 0;
    Target *targets = PyMem_New(Target, count);
    Py_buffer *views = PyMem_New(Py_buffer, count);
    if (!targets || !views || count > INT_MAX) {
        PyErr_NoMemory();
    } else {
        while (held < count && read_target(PyTuple_GetItem(items, held), &targets[held], &views[held])) held++;
        if (held == count) result = run_request((DecoderObject *)self, request, targets, (int)count);
    }
    while (held) PyBuffer_Release(&views[--held]);
    PyMem_Free(targets);
    PyMem_Free(views);
    Py_DECREF(items);
    return result;
}

static PyObject *decode(PyObject *self, PyObject *args) {
    Py_buffer data;
    Request request = {0};
    PyObject *targets;
    if (!PyArg_ParseTuple(args, "y*isO:decode", &data, &request.orientation, &request.filter, &targets)) return NULL;
    request.file = bytes_of(&data);
    PyObject *result = fill_targets(self, &request, targets);
    PyBuffer_Release(&data);
    return result;
}

static PyObject *resize(PyObject *self, PyObject *args) {
    Py_buffer data, palette;
    Py_ssize_t start, stride;
    const char *layout;
    Lines lines = {0};
    Request request = {.lines = &lines, .orientation = 1};
    uint8_t *background = lines.background;
    PyObject *targets;
    if (!PyArg_ParseTuple(args, "(y*(ii)snniiiy*)(bbb)sOp:resize", &data, &lines.width, &lines.height, &layout, &start,
                          &stride, &lines.filter_step, &lines.filter, &lines.index_bits, &palette, background,
                          background + 1, background + 2, &request.filter, &targets, &request.isolate))
        return NULL;
    lines.stride = stride;
    PyObject *result = lines_locate(&lines, layout, bytes_of(&data), start, bytes_of(&palette))
                           ? fill_targets(self, &request, targets)
                           : PyErr_Format(PyExc_ValueError, "these lines do not fit their data");
    PyBuffer_Release(&data);
    PyBuffer_Release(&palette);
    return result;
}

static PyObject *run_method(PyObject *object, PyObject *args, PyObject *(*method)(Decoder *, PyObject *)) {
    DecoderObject *self = (DecoderObject *)object;
    if (!is_free(self)) return NULL;
    self->busy = true;
    PyObject *result = method(self->decoder, args);
    self->busy = false;
    return result;
}

static PyObject *survey(PyObject *self, PyObject *args) { return run_method(self, args, training_survey); }
static PyObject *crop_files(PyObject *self, PyObject *args) { return run_method(self, args, training_crop_encoded); }
static PyObject *crop_rows(PyObject *self, PyObject *args) { return run_method(self, args, training_crop_pixels); }

static PyObject *get_instructions(PyObject *self, void *Py_UNUSED(closure)) {
    return PyUnicode_FromString(((DecoderObject *)self)->decoder->fast ? HAS_NEON ? "neon" : "avx2" : "portable");
}

static PyObject *new_object(PyTypeObject *type, PyObject *args, PyObject *keywords) {
    int portable = 0;
    if (!PyArg_ParseTupleAndKeywords(args, keywords, "|$p:Decoder", (char *[]){"portable", NULL}, &portable))
        return NULL;
    DecoderObject *self = (DecoderObject *)PyType_GenericAlloc(type, 0);
    if (!self) return NULL;
    self->resizing.fast = !portable && cpu_is_fast();
    if (!(self->decoder = decoder_new(&self->resizing))) {
        Py_DECREF(self);
        return PyErr_NoMemory();
    }
    return (PyObject *)self;
}

static void free_object(PyObject *self) {
    PyTypeObject *type = Py_TYPE(self);
    decoder_free(((DecoderObject *)self)->decoder);
    PyObject_Free(self);
    Py_DECREF(type);
}

static PyMethodDef decoder_methods[] = {
    {"decode", decode, METH_VARARGS, NULL},         {"resize", resize, METH_VARARGS, NULL},
    {"survey", survey, METH_VARARGS, NULL},         {"crop_encoded", crop_files, METH_VARARGS, NULL},
    {"crop_pixels", crop_rows, METH_VARARGS, NULL}, {0},
};
static PyGetSetDef decoder_properties[] = {{"instructions", get_instructions, NULL, NULL, NULL}, {0}};
static PyType_Slot decoder_slots[] = {
    {Py_tp_new, new_object},
    {Py_tp_dealloc, free_object},
    {Py_tp_methods, decoder_methods},
    {Py_tp_getset, decoder_properties},
    {0},
};
static PyType_Spec decoder_spec = {"pixmill.native._images.Decoder", sizeof(DecoderObject), 0, Py_TPFLAGS_DEFAULT,
                                   decoder_slots};

static int fill_module(PyObject *module) {
    PyObject *type = PyType_FromSpec(&decoder_spec);
    int status = type ? PyModule_AddObjectRef(module, "Decoder", type) : -1;
    Py_XDECREF(type);
    return status;
}

static PyMethodDef functions[] = {{"probe", probe, METH_O, NULL}, {"expand_lzw", expand_lzw, METH_VARARGS, NULL}, {0}};
static PyModuleDef_Slot module_slots[] = {{Py_mod_exec, fill_module}, {0}};
static PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "pixmill.native._images", .m_methods = functions,
                                 .m_slots = module_slots};

PyMODINIT_FUNC PyInit__images(void) { return PyModuleDef_Init(&definition); }
