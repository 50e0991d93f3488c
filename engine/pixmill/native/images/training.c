/* Checks the arrays of a batch of crops where they enter. _images.pyi states the contract. */
#include "training.h"

#include "../jpeg/crop.h"
#include "../jpeg/index.h"
#include "../jpeg/survey.h"
#include "../lines/render.h"

enum { ANY = -1 };

/* The views of a batch, and the arrays that are held for it. */
typedef struct {
    Py_ssize_t samples;
    int count, held, isolate, upright;
    long long max_pixels;
    const char *filter;
    const Py_buffer *images, *indexes, *places; /* What the samples are cut from, and where in that each one lies. */
    const Py_buffer *boxes[MAX_VIEWS], *outs[MAX_VIEWS];
    Py_buffer arrays[2 * MAX_VIEWS + 3];
} Batch;

/* Holds a C-contiguous array whose items have one of `formats` and this size, and whose first axes are as given. */
static const Py_buffer *hold(Batch *batch, PyObject *object, int flags, const char *formats, int item_size, int axes,
                             Py_ssize_t first, Py_ssize_t second, const char *complaint) {
    Py_buffer *array = &batch->arrays[batch->held];
    if (PyObject_GetBuffer(object, array, flags | PyBUF_C_CONTIGUOUS | PyBUF_FORMAT)) return NULL;
    batch->held++;
    bool fits = array->ndim == axes && array->itemsize == item_size && strchr(formats, array->format[0]) &&
                (first == ANY || array->shape[0] == first) && (second == ANY || array->shape[1] == second);
    if (fits && axes == 4) {
        fits = array->shape[1] == 1 || array->shape[1] == 3;
        for (int axis = 2; axis < 4; axis++) fits &= array->shape[axis] >= 1 && array->shape[axis] <= MAX_TARGET_SIDE;
    }
    if (!fits) PyErr_SetString(PyExc_ValueError, complaint);
    return fits ? array : NULL;
}

static bool hold_views(Batch *batch, PyObject *views, Py_ssize_t channels) {
    if (PyTuple_Size(views) < 1 || PyTuple_Size(views) > MAX_VIEWS) {
        PyErr_Format(PyExc_ValueError, "a call takes 1 to %d views", MAX_VIEWS);
        return false;
    }
    for (int i = 0; i < PyTuple_Size(views); batch->count = ++i) {
        PyObject *boxes, *out;
        if (!PyArg_Parse(PyTuple_GetItem(views, i), "(OO):view", &boxes, &out)) return false;
        batch->boxes[i] = hold(batch, boxes, 0, "f", 4, 2, batch->samples, 4, "boxes must be float32 of shape (n, 4)");
        if (!batch->boxes[i]) return false;
        batch->outs[i] = hold(batch, out, PyBUF_WRITABLE, "B", 1, 4, batch->samples, channels,
                              "out must be uint8 of shape (n, C, H, W), with the channels of the images");
        if (!batch->outs[i]) return false;
        channels = batch->outs[i]->shape[1];
    }
    return true;
}

static PyObject *release(Batch *batch, PyObject *result) {
    while (batch->held) PyBuffer_Release(&batch->arrays[--batch->held]);
    return result;
}

static void find_targets(const Batch *batch, Py_ssize_t sample, Target *targets) {
    for (int i = 0; i < batch->count; i++) {
        const Py_ssize_t *shape = batch->outs[i]->shape;
        targets[i] = (Target){.pixels = (uint8_t *)batch->outs[i]->buf + sample * shape[1] * shape[2] * shape[3],
                              .channels = (int)shape[1],
                              .height = (int)shape[2],
                              .width = (int)shape[3],
                              .rect = {0, 0, (int)shape[3], (int)shape[2]},
                              .isolated = batch->isolate};
        memcpy(targets[i].box, (const float *)batch->boxes[i]->buf + 4 * sample, sizeof targets[i].box);
    }
}

/* Empty for bounds that lie outside the array. */
static Bytes cut(const Py_buffer *array, const int64_t bounds[2]) {
    const uint8_t *bytes = array->buf;
    int64_t start = bounds[0], end = bounds[1];
    return start >= 0 && start <= end && end <= array->len ? (Bytes){bytes + start, bytes + end}
                                                           : (Bytes){bytes, bytes};
}

static bool read_header(Decoder *decoder, Bytes file, long long max_pixels) {
    return header_read(&decoder->header, file, true) &&
           (long long)decoder->header.width * decoder->header.height <= max_pixels;
}

typedef bool CropSample(Decoder *decoder, const Batch *batch, Py_ssize_t sample, Filter filter, Target *targets);

/* Gives a byte for each sample, which says whether it was done, and releases the batch. */
static PyObject *crop_each(Decoder *decoder, Batch *batch, PyObject *views, Py_ssize_t channels, CropSample *crop) {
    batch->samples = batch->places->shape[0];
    PyObject *done = hold_views(batch, views, channels) ? PyBytes_FromStringAndSize(NULL, batch->samples) : NULL;
    if (!done) return release(batch, NULL);
    int filter = filter_named(batch->filter);
    char *is_done = PyBytes_AsString(done);
    PyThreadState *thread = PyEval_SaveThread();
    for (Py_ssize_t i = 0; i < batch->samples; i++) {
        Target targets[MAX_VIEWS];
        find_targets(batch, i, targets);
        is_done[i] = filter >= 0 && crop(decoder, batch, i, (Filter)filter, targets);
    }
    decoder_trim(decoder, MAX_KEPT_SCRATCH);
    PyEval_RestoreThread(thread);
    return release(batch, done);
}

static bool crop_file(Decoder *decoder, const Batch *batch, Py_ssize_t sample, Filter filter, Target *targets) {
    const int64_t *bounds = (const int64_t *)batch->places->buf + 4 * sample;
    Bytes file = cut(batch->images, bounds), index = cut(batch->indexes, bounds + 2);
    return read_header(decoder, file, batch->max_pixels) &&
           crop_encoded(decoder, file, index, batch->upright ? decoder->header.orientation : 1, filter, targets,
                        batch->count);
}

PyObject *training_crop_encoded(Decoder *decoder, PyObject *args) {
    Batch batch = {0};
    PyObject *files, *indexes, *bounds, *views;
    if (!PyArg_ParseTuple(args, "OOOO!ppLs:crop_encoded", &files, &indexes, &bounds, &PyTuple_Type, &views,
                          &batch.isolate, &batch.upright, &batch.max_pixels, &batch.filter))
        return NULL;
    if (!(batch.images = hold(&batch, files, 0, "B", 1, 1, ANY, ANY, "files must be bytes")) ||
        !(batch.indexes = hold(&batch, indexes, 0, "B", 1, 1, ANY, ANY, "indexes must be bytes")) ||
        !(batch.places = hold(&batch, bounds, 0, "lq", 8, 2, ANY, 4, "bounds must be int64 of shape (n, 4)")))
        return release(&batch, NULL);
    return crop_each(decoder, &batch, views, ANY, crop_file);
}

static bool crop_row(Decoder *decoder, const Batch *batch, Py_ssize_t sample, Filter filter, Target *targets) {
    const Py_ssize_t *shape = batch->images->shape;
    int64_t row = ((const int64_t *)batch->places->buf)[sample];
    if (row < 0 || row >= shape[0]) return false;
    int height = (int)shape[2], width = (int)shape[3];
    const uint8_t *levels = (const uint8_t *)batch->images->buf + row * shape[1] * height * width;
    Lines lines = {levels, width, width, height, height, .layout = shape[1] == 1 ? GREY : PLANES};
    AlphaRange alpha;
    return render_lines(decoder->resizing, &lines, filter, targets, batch->count, &alpha);
}

PyObject *training_crop_pixels(Decoder *decoder, PyObject *args) {
    Batch batch = {0};
    PyObject *images, *chosen, *views;
    if (!PyArg_ParseTuple(args, "OOO!ps:crop_pixels", &images, &chosen, &PyTuple_Type, &views, &batch.isolate,
                          &batch.filter))
        return NULL;
    if (!(batch.images = hold(&batch, images, 0, "B", 1, 4, ANY, ANY, "images must be uint8 of shape (N, C, H, W)")) ||
        !(batch.places = hold(&batch, chosen, 0, "lq", 8, 1, ANY, ANY, "chosen must be int64 of shape (n,)")))
        return release(&batch, NULL);
    return crop_each(decoder, &batch, views, batch.images->shape[1], crop_row);
}

PyObject *training_survey(Decoder *decoder, PyObject *args) {
    Py_buffer data;
    long long max_pixels;
    if (!PyArg_ParseTuple(args, "y*L:survey", &data, &max_pixels)) return NULL;
    Bytes file = {data.buf, (const uint8_t *)data.buf + data.len};
    const Header *header = &decoder->header;
    Levels levels;
    PyThreadState *thread = PyEval_SaveThread();
    bool sound = read_header(decoder, file, max_pixels) && survey_read(decoder, &levels);
    uint8_t *index = sound ? scratch(decoder, RESULT_BUFFER, index_room(file)) : NULL;
    Py_ssize_t size = index && !header->progressive ? (Py_ssize_t)index_write(decoder, file, index) : 0;
    PyEval_RestoreThread(thread);
    PyBuffer_Release(&data);
    const double *means = levels.means, *squares = levels.squares;
    PyObject *result = !index
                           ? Py_NewRef(Py_None)
                           : Py_BuildValue("(ii)iy#(dddd)(dddd)K", header->width, header->height, header->orientation,
                                           index, size, means[0], means[1], means[2], means[3], squares[0], squares[1],
                                           squares[2], squares[3], (unsigned long long)levels.fingerprint);
    decoder_trim(decoder, MAX_KEPT_SCRATCH);
    return result;
}
