/* The Python bindings of the batch kernel. _batch.pyi states the contract. */
#define PY_SSIZE_T_CLEAN
#include <Python.h>

#include <string.h>
#ifdef _WIN32
#define madvise(...) (void)0 /* it takes no advice */
#else
#include <sys/mman.h>
#endif

#include "batch.h"

enum { IMAGES, ROWS, OUT, STEPS, MIXES, SCALE, BIAS, ARRAYS };

static char *keywords[] = {"images", "rows", "out",           "steps",    "mixes",
                           "scale",  "bias", "channels_last", "portable", NULL};

static bool refuse(int argument, const char *expected) {
    PyErr_Format(PyExc_ValueError, "%s must be %s", keywords[argument], expected);
    return false;
}

/* Whether an array has `bytes` of aligned items, of one of the struct module's `codes`. */
static bool holds(const Py_buffer *view, const char *codes, Py_ssize_t item, Py_ssize_t bytes) {
    return strlen(view->format) == 1 && strchr(codes, view->format[0]) && view->itemsize == item &&
           view->len == bytes && (!bytes || (uintptr_t)view->buf % (size_t)item == 0);
}

static bool has_planar_rows(const Py_buffer *images) {
    if (images->ndim != 4 || strcmp(images->format, "B") || (images->shape[1] != 1 && images->shape[1] != 3))
        return false;
    Py_ssize_t step = 1;
    for (int axis = 3; axis > 0; step *= images->shape[axis--])
        if (images->shape[axis] > 1 && images->strides[axis] != step) return false;
    return true;
}

/* `out` has four axes. */
static Shape output_shape(const Py_buffer *out, bool channels_last) {
    const Py_ssize_t *sides = out->shape;
    return channels_last ? (Shape){sides[3], sides[1], sides[2]} : (Shape){sides[1], sides[2], sides[3]};
}

static bool check(const Py_buffer *views, bool channels_last) {
    const Py_buffer *images = views + IMAGES, *out = views + OUT, *steps = views + STEPS;
    if (!has_planar_rows(images)) return refuse(IMAGES, "uint8 (N, 1 or 3, H, W), each image contiguous");
    Py_ssize_t count = views[ROWS].len / 8, item = views[SCALE].obj ? 4 : 1;
    if (!holds(views + ROWS, "lq", 8, count * 8)) return refuse(ROWS, "int64");
    for (const int64_t *row = views[ROWS].buf, *end = row + count; row < end; row++)
        if (*row < 0 || *row >= images->shape[0]) return refuse(ROWS, "indexes into images");
    if (out->ndim != 4 || out->shape[0] != count || !holds(out, item == 4 ? "f" : "B", item, out->len))
        return refuse(OUT, "an image for each row: float32 with a scale, else uint8");
    if (views[MIXES].obj && !holds(views + MIXES, "lq", 8, count * (Py_ssize_t)sizeof(Mix)))
        return refuse(MIXES, "an int64 record for each row");
    if (steps->obj && !(steps->ndim == 3 && steps->shape[0] == count && steps->shape[2] == sizeof(Step) / 8 &&
                        holds(steps, "lq", 8, steps->len)))
        return refuse(STEPS, "int64 (rows, steps, 12)");
    Py_ssize_t channels = output_shape(out, channels_last).channels;
    for (int term = SCALE; term <= BIAS; term++)
        if (views[SCALE].obj && !(views[term].obj && holds(views + term, "f", 4, channels * 4)))
            return refuse(term, "a float32 for each channel");
    return true;
}

static bool acquire(PyObject *const *arrays, Py_buffer *views) {
    for (int i = 0; i < ARRAYS; i++) {
        if (i > OUT && (!arrays[i] || arrays[i] == Py_None)) continue;
        int flags = PyBUF_FORMAT | (i == IMAGES ? PyBUF_STRIDES : PyBUF_C_CONTIGUOUS) | (i == OUT ? PyBUF_WRITABLE : 0);
        if (PyObject_GetBuffer(arrays[i], views + i, flags)) return false;
    }
    return true;
}

static Batch describe(const Py_buffer *views, bool channels_last) {
    const Py_buffer *images = views + IMAGES;
    return (Batch){.stored = {images->shape[1], images->shape[2], images->shape[3]},
                   .shape = output_shape(views + OUT, channels_last),
                   .images = images->buf,
                   .stride = images->strides[0],
                   .rows = views[ROWS].buf,
                   .count = views[ROWS].len / 8,
                   .steps = views[STEPS].buf,
                   .step_count = views[STEPS].obj ? views[STEPS].shape[1] : 0,
                   .mixes = views[MIXES].buf,
                   .scale = views[SCALE].buf,
                   .bias = views[BIAS].buf,
                   .channels_last = channels_last,
                   .out = views[OUT].buf};
}

static PyObject *assemble(PyObject *Py_UNUSED(module), PyObject *args, PyObject *named) {
    PyObject *arrays[ARRAYS] = {0};
    Py_buffer views[ARRAYS] = {0};
    int channels_last = 0, portable = 0;
    if (!PyArg_ParseTupleAndKeywords(args, named, "OOO|$OOOOpp:assemble", keywords, arrays + IMAGES, arrays + ROWS,
                                     arrays + OUT, arrays + STEPS, arrays + MIXES, arrays + SCALE, arrays + BIAS,
                                     &channels_last, &portable))
        return NULL;
    bool done = false;
    if (acquire(arrays, views) && check(views, channels_last)) {
        Batch batch = describe(views, channels_last);
        PyThreadState *thread = PyEval_SaveThread();
        Outcome outcome = batch_assemble(&batch, portable);
        PyEval_RestoreThread(thread);
        if (outcome == NO_MEMORY) PyErr_NoMemory();
        if (outcome == WRONG_SHAPE) refuse(OUT, "of the shape that the steps leave, and no image empty or too large");
        done = outcome == DONE;
    }
    for (int i = 0; i < ARRAYS; i++) PyBuffer_Release(views + i);
    return done ? Py_NewRef(Py_None) : NULL;
}

/* mmap.madvise would hold the GIL while the disk's queue is full, and so stall training. */
static PyObject *advise(PyObject *Py_UNUSED(module), PyObject *args) {
    Py_buffer map, spans;
    int advice;
    if (!PyArg_ParseTuple(args, "y*iy*:advise", &map, &advice, &spans)) return NULL;
    bool fits = map.readonly && spans.len % 16 == 0;
    PyThreadState *thread = PyEval_SaveThread();
    for (Py_ssize_t at = 0; fits && at < spans.len; at += 16) {
        int64_t span[2];
        memcpy(span, (char *)spans.buf + at, sizeof span);
        fits = 0 <= span[0] && span[0] <= span[1] && span[1] <= map.len;
        if (fits) madvise((char *)map.buf + span[0], (size_t)(span[1] - span[0]), advice);
    }
    PyEval_RestoreThread(thread);
    PyBuffer_Release(&map);
    PyBuffer_Release(&spans);
    return fits ? Py_NewRef(Py_None) : PyErr_Format(PyExc_ValueError, "spans must lie within a read-only map");
}

static PyMethodDef functions[] = {
    {"assemble", (PyCFunction)(void (*)(void))assemble, METH_VARARGS | METH_KEYWORDS, NULL},
    {"advise", advise, METH_VARARGS, NULL},
    {0},
};
static PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "pixmill.native._batch", .m_methods = functions};

PyMODINIT_FUNC PyInit__batch(void) { return PyModuleDef_Init(&definition); }
