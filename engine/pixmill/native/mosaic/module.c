/* The Python bindings of the mosaic kernel. _mosaic.pyi states the contract. */
#define PY_SSIZE_T_CLEAN
#include <Python.h>

#include <string.h>

#include "paint.h"

enum { MOST_SIDE = 1 << 14 };

static bool acquire(PyObject *array, int flags, Py_buffer *view, Image *image) {
    if (PyObject_GetBuffer(array, view, flags | PyBUF_FORMAT | PyBUF_C_CONTIGUOUS)) return false;
    if (view->ndim != 3 || strcmp(view->format, "B") || !view->len || view->shape[1] > MOST_SIDE ||
        view->shape[2] > MOST_SIDE) {
        PyErr_SetString(PyExc_ValueError, "an image must be uint8 (C, H, W), with sides up to 16384");
        return false;
    }
    *image = (Image){view->buf, view->shape[0], view->shape[1], view->shape[2]};
    return true;
}

static bool fits(Axis axis, ptrdiff_t size) { return 0 <= axis.start && axis.start < axis.stop && axis.stop <= size; }

static PyObject *tile(PyObject *Py_UNUSED(module), PyObject *args) {
    PyObject *arrays[2];
    Py_buffer views[2] = {0};
    Image source, out;
    Axis x, y;
    double c, b;
    int portable = 0;
    if (!PyArg_ParseTuple(args, "O(nnnn)(dddddd)O|p:tile", arrays, &x.start, &y.start, &x.stop, &y.stop, &x.step, &b,
                          &x.origin, &c, &y.step, &y.origin, arrays + 1, &portable))
        return NULL;
    bool done = false;
    if (acquire(arrays[0], 0, views, &source) && acquire(arrays[1], PyBUF_WRITABLE, views + 1, &out)) {
        if (source.channels != out.channels || !fits(x, source.width) || !fits(y, source.height)) {
            PyErr_SetString(PyExc_ValueError, "rect must lie in the source, and out must have the source's channels");
        } else {
            PyThreadState *thread = PyEval_SaveThread();
            done = b || c || paint_tile(source, x, y, out, portable);
            if (b || c) paint_warp(source, x, (Axis){y.start, y.stop, y.origin, c}, b, y.step, out, portable);
            PyEval_RestoreThread(thread);
            if (!done) PyErr_NoMemory();
        }
    }
    PyBuffer_Release(views), PyBuffer_Release(views + 1);
    return done ? Py_NewRef(Py_None) : NULL;
}

static PyObject *hsv(PyObject *Py_UNUSED(module), PyObject *args) {
    PyObject *array;
    Py_buffer view = {0};
    Image image;
    float hue, saturation, value;
    int portable = 0;
    if (!PyArg_ParseTuple(args, "Offf|p:hsv", &array, &hue, &saturation, &value, &portable)) return NULL;
    bool done = false;
    if (acquire(array, PyBUF_WRITABLE, &view, &image)) {
        done =
            image.channels == 3 && fabsf(hue) <= 0.5f && saturation >= 0 && saturation <= 2 && value >= 0 && value <= 2;
        if (done) {
            PyThreadState *thread = PyEval_SaveThread();
            paint_hsv(image, hue, saturation, value, portable);
            PyEval_RestoreThread(thread);
        } else {
            PyErr_SetString(PyExc_ValueError, "hsv takes three channels, a hue within 0.5 and gains from 0 to 2");
        }
    }
    PyBuffer_Release(&view);
    return done ? Py_NewRef(Py_None) : NULL;
}

static PyObject *is_fast(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(args)) {
    return PyBool_FromLong(HAS_VECTORS());
}

static PyMethodDef functions[] = {
    {"tile", tile, METH_VARARGS, NULL},
    {"hsv", hsv, METH_VARARGS, NULL},
    {"is_fast", is_fast, METH_NOARGS, NULL},
    {0},
};
static PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "pixmill.native._mosaic", .m_methods = functions};

PyMODINIT_FUNC PyInit__mosaic(void) { return PyModuleDef_Init(&definition); }
