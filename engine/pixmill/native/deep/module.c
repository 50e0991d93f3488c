/* The Python bindings of the kernels for deep pixels. _deep.pyi states the contract. */
#define PY_SSIZE_T_CLEAN
#include <Python.h>

#include "deep.h"

enum { MAX_EXTENT = 1 << 24 }; /* a float holds every place up to here */

static const char MISFIT[] = "the arrays must have the shapes and types that _deep.pyi states";

static bool has_items(const Py_buffer *view, int dimensions) {
    return view->ndim == dimensions && (view->itemsize == 1 || view->itemsize == 2 || view->itemsize == 4);
}

static bool raster_of(const Py_buffer *view, Raster *raster) {
    if (!has_items(view, 3)) return false;
    const Py_ssize_t *shape = view->shape, *steps = view->strides;
    for (int axis = 0; axis < 3; axis++)
        if (shape[axis] < 1 || shape[axis] > MAX_EXTENT) return false;
    int item = (int)view->itemsize;
    ptrdiff_t column_step = shape[2] == 1 ? item : steps[2];
    *raster = (Raster){view->buf, item, (int)shape[0], (int)shape[1], (int)shape[2], steps[0], steps[1], column_step};
    return column_step == item || (steps[0] == item && column_step == item * shape[0]);
}

static bool lies_within(const float box[4], const Raster *image) {
    return 0 <= box[0] && box[0] < box[2] && box[2] <= (float)image->width && 0 <= box[1] && box[1] < box[3] &&
           box[3] <= (float)image->height;
}

static PyObject *resize_views(const Py_buffer views[2], const float box[4], int filter) {
    Raster image, out;
    if (!raster_of(views, &image) || !raster_of(views + 1, &out) || out.column_step != out.item ||
        image.item != out.item || image.channels != out.channels)
        return PyErr_Format(PyExc_ValueError, MISFIT);
    if (filter < 0 || !lies_within(box, &image)) return PyBool_FromLong(false);
    PyThreadState *thread = PyEval_SaveThread();
    Resized outcome = raster_resize(&image, box, (Filter)filter, &out);
    PyEval_RestoreThread(thread);
    return outcome == OUT_OF_MEMORY ? PyErr_NoMemory() : PyBool_FromLong(outcome == RESIZED);
}

static PyObject *resize(PyObject *Py_UNUSED(module), PyObject *args) {
    PyObject *image, *out, *result = NULL;
    Py_buffer views[2] = {0};
    float box[4];
    const char *filter;
    if (PyArg_ParseTuple(args, "O(ffff)sO:resize", &image, box, box + 1, box + 2, box + 3, &filter, &out) &&
        !PyObject_GetBuffer(image, views, PyBUF_STRIDED_RO) && !PyObject_GetBuffer(out, views + 1, PyBUF_STRIDED))
        result = resize_views(views, box, filter_named(filter));
    PyBuffer_Release(views), PyBuffer_Release(views + 1);
    return result;
}

static PyObject *sum_views(const Py_buffer *planes, float nodata, const Py_buffer *out) {
    if (!has_items(planes, 2) || out->ndim != 2 || out->itemsize != sizeof(double) || out->shape[1] != 3 ||
        out->shape[0] != planes->shape[0] || (uintptr_t)out->buf % sizeof(double))
        return PyErr_Format(PyExc_ValueError, MISFIT);
    Py_ssize_t count = planes->shape[1], item = planes->itemsize;
    PyThreadState *thread = PyEval_SaveThread();
    for (Py_ssize_t i = 0; i < planes->shape[0]; i++)
        plane_sum((int)item, (const char *)planes->buf + i * count * item, (size_t)count, nodata,
                  (double *)out->buf + 3 * i);
    PyEval_RestoreThread(thread);
    return Py_NewRef(Py_None);
}

static PyObject *plane_sums(PyObject *Py_UNUSED(module), PyObject *args) {
    PyObject *planes, *out, *result = NULL;
    Py_buffer views[2] = {0};
    float nodata;
    if (PyArg_ParseTuple(args, "OfO:plane_sums", &planes, &nodata, &out) &&
        !PyObject_GetBuffer(planes, views, PyBUF_C_CONTIGUOUS) &&
        !PyObject_GetBuffer(out, views + 1, PyBUF_C_CONTIGUOUS | PyBUF_WRITABLE))
        result = sum_views(views, nodata, views + 1);
    PyBuffer_Release(views), PyBuffer_Release(views + 1);
    return result;
}

static PyMethodDef functions[] = {
    {"resize", resize, METH_VARARGS, NULL}, {"plane_sums", plane_sums, METH_VARARGS, NULL}, {0}};
static PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "pixmill.native._deep", .m_methods = functions};

PyMODINIT_FUNC PyInit__deep(void) { return PyModuleDef_Init(&definition); }
