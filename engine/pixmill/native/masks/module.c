/* The Python bindings of the mask kernel. _masks.pyi documents them. */
#define PY_SSIZE_T_CLEAN
#include <Python.h>

#include <stdlib.h>

#include "gather.h"
#include "samples.h"

enum { DATA, BOUNDS, COLUMNS, LINES, WARPS, OUT, ARRAYS };
enum { SOUND = -1, NO_MEMORY = -2 };
enum { PICK_SAMPLES, PICK_COLUMNS, PICK_LINES, PICK_OUT, PICK_TABLE, PICK_ARRAYS };
enum { LEAST_RELEASING = 1 << 16 };

static const char MISFIT[] = "the arrays must have the shapes and types that _masks.pyi states";

static bool holds(const Py_buffer *view, int dimensions, Py_ssize_t item, Py_ssize_t count, Py_ssize_t last) {
    return view->ndim == dimensions && view->itemsize == item && (uintptr_t)view->buf % (size_t)item == 0 &&
           view->shape[0] == count && view->shape[dimensions - 1] == last;
}

static bool check(const Py_buffer *views, int item) {
    if (item < 0 || item > 2 || views[OUT].ndim != 3) return false;
    Py_ssize_t count = views[OUT].shape[0], height = views[OUT].shape[1], width = views[OUT].shape[2];
    return height <= MAX_SIDE && width <= MAX_SIDE && holds(views + OUT, 3, 8, count, width) &&
           holds(views + BOUNDS, 2, 8, count, 4) && holds(views + COLUMNS, 2, 4, count, width) &&
           holds(views + LINES, 2, 4, count, height) && holds(views + WARPS, 3, 8, count, 6);
}

static Py_ssize_t gather_all(const Py_buffer *views, int item, uint16_t ignore_id) {
    Py_ssize_t height = views[OUT].shape[1], width = views[OUT].shape[2], area = height * width;
    Plan plan = {width,    height, views[WARPS].shape[1], views[COLUMNS].buf, views[LINES].buf, views[WARPS].buf,
                 ignore_id};
    const int64_t *bounds = views[BOUNDS].buf;
    for (Py_ssize_t sample = 0; sample < views[OUT].shape[0]; sample++, bounds += 4) {
        if (bounds[0] < 0 || bounds[0] > bounds[1] || bounds[1] > views[DATA].len) return sample;
        if (bounds[2] < 1 || bounds[2] > INT32_MAX || bounds[3] < 1 || bounds[3] > INT32_MAX) return sample;
        Stored stored = {(uint8_t *)views[DATA].buf + bounds[0], bounds[1] - bounds[0], bounds[2], bounds[3], item};
        uint16_t *memory = malloc(sizeof *memory * (size_t)(2 * area + stored.width + LINE_SLACK));
        if (!memory) return NO_MEMORY;
        Room room = {{memory, memory + area}, memory + 2 * area};
        bool is_sound = gather_mask(&stored, &plan, &room, (int64_t *)views[OUT].buf + sample * area);
        free(memory);
        if (!is_sound) return sample;
        plan.columns += width, plan.lines += height, plan.warps += 6 * plan.warp_count;
    }
    return SOUND;
}

static PyObject *gather(PyObject *Py_UNUSED(module), PyObject *args) {
    PyObject *arrays[ARRAYS], *result = NULL;
    Py_buffer views[ARRAYS] = {0};
    int item, taken = 0;
    unsigned short ignore_id;
    if (!PyArg_ParseTuple(args, "OiOOOOHO:gather", arrays + DATA, &item, arrays + BOUNDS, arrays + COLUMNS,
                          arrays + LINES, arrays + WARPS, &ignore_id, arrays + OUT))
        return NULL;
    while (taken < ARRAYS &&
           !PyObject_GetBuffer(arrays[taken], views + taken, PyBUF_C_CONTIGUOUS | (taken == OUT ? PyBUF_WRITABLE : 0)))
        taken++;
    if (taken == ARRAYS && !check(views, item)) {
        PyErr_SetString(PyExc_ValueError, MISFIT);
    } else if (taken == ARRAYS) {
        PyThreadState *thread = PyEval_SaveThread();
        Py_ssize_t damaged = gather_all(views, item, ignore_id);
        PyEval_RestoreThread(thread);
        result = damaged == NO_MEMORY ? PyErr_NoMemory() : PyLong_FromSsize_t(damaged);
    }
    while (taken--) PyBuffer_Release(views + taken);
    return result;
}

/* Handing the GIL over takes longer than the work on a small mask. */
static PyThreadState *release_gil_for(const Plane *plane) {
    return plane->width * plane->height >= LEAST_RELEASING ? PyEval_SaveThread() : NULL;
}

static bool plane_of(const Py_buffer *view, Plane *plane) {
    if (view->ndim != 2 || (view->itemsize != 1 && view->itemsize != 2 && view->itemsize != 4)) return false;
    *plane = (Plane){view->buf, view->shape[1], view->shape[0], view->itemsize, view->strides[1], view->strides[0]};
    return plane->width > 0 && plane->height > 0;
}

static PyObject *runs_of(const Plane *plane, bool with_tallies) {
    Runs runs = {0};
    PyThreadState *thread = release_gil_for(plane);
    bool done = runs_find(&runs, plane) && (!with_tallies || runs_tally(&runs, plane));
    if (thread) PyEval_RestoreThread(thread);
    Py_ssize_t run_bytes = (2 + 2 * runs.count) * sizeof *runs.numbers, tally_bytes = runs.distinct * sizeof(Tally);
    PyObject *result = done ? Py_BuildValue("NN", PyByteArray_FromStringAndSize((char *)runs.numbers, run_bytes),
                                            PyByteArray_FromStringAndSize((char *)runs.tallies, tally_bytes))
                            : PyErr_NoMemory();
    free(runs.numbers), free(runs.tallies);
    return result;
}

static PyObject *find_runs(PyObject *Py_UNUSED(module), PyObject *args) {
    PyObject *samples, *result = NULL;
    int with_tallies;
    Py_buffer view;
    Plane plane;
    if (!PyArg_ParseTuple(args, "Op:find_runs", &samples, &with_tallies)) return NULL;
    if (PyObject_GetBuffer(samples, &view, PyBUF_C_CONTIGUOUS)) return NULL;
    if (plane_of(&view, &plane)) result = runs_of(&plane, with_tallies);
    else PyErr_SetString(PyExc_ValueError, MISFIT);
    PyBuffer_Release(&view);
    return result;
}

/* Whether `view` holds `count` places, all of them below `limit`. */
static bool are_places(const Py_buffer *view, Py_ssize_t count, Py_ssize_t limit) {
    if (!holds(view, 1, 4, count, count)) return false;
    const int32_t *places = view->buf;
    bool inside = true;
    for (Py_ssize_t i = 0; i < count; i++) inside &= places[i] >= 0 && places[i] < limit;
    return inside;
}

static bool check_pick(const Py_buffer *views, Plane *plane, Plane *out) {
    if (!plane_of(views + PICK_SAMPLES, plane) || !plane_of(views + PICK_OUT, out)) return false;
    bool items_agree = views[PICK_TABLE].obj ? plane->item == 1 && holds(views + PICK_TABLE, 1, out->item, 256, 256)
                                             : plane->item == out->item;
    return items_agree && (out->across == out->item || out->width == 1) &&
           are_places(views + PICK_COLUMNS, out->width, plane->width) &&
           are_places(views + PICK_LINES, out->height, plane->height);
}

static PyObject *pick(PyObject *Py_UNUSED(module), PyObject *args) {
    static const int flags[PICK_ARRAYS] = {PyBUF_STRIDED_RO, PyBUF_C_CONTIGUOUS, PyBUF_C_CONTIGUOUS, PyBUF_STRIDED,
                                           PyBUF_C_CONTIGUOUS};
    PyObject *arrays[PICK_ARRAYS], *result = NULL;
    Py_buffer views[PICK_ARRAYS] = {0};
    Plane plane, out;
    if (!PyArg_ParseTuple(args, "OOOOO:pick", arrays + PICK_SAMPLES, arrays + PICK_COLUMNS, arrays + PICK_LINES,
                          arrays + PICK_TABLE, arrays + PICK_OUT))
        return NULL;
    int taken = 0, wanted = arrays[PICK_TABLE] == Py_None ? PICK_TABLE : PICK_ARRAYS;
    while (taken < wanted && !PyObject_GetBuffer(arrays[taken], views + taken, flags[taken])) taken++;
    if (taken == wanted && !check_pick(views, &plane, &out)) {
        PyErr_SetString(PyExc_ValueError, MISFIT);
    } else if (taken == wanted) {
        PyThreadState *thread = release_gil_for(&out);
        pick_samples(&plane, views[PICK_COLUMNS].buf, views[PICK_LINES].buf, views[PICK_TABLE].buf, &out);
        if (thread) PyEval_RestoreThread(thread);
        result = Py_NewRef(Py_None);
    }
    while (taken--) PyBuffer_Release(views + taken);
    return result;
}

static PyMethodDef functions[] = {{"gather", gather, METH_VARARGS, NULL},
                                  {"find_runs", find_runs, METH_VARARGS, NULL},
                                  {"pick", pick, METH_VARARGS, NULL},
                                  {0}};
static PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "pixmill.native._masks", .m_methods = functions};

PyMODINIT_FUNC PyInit__masks(void) { return PyModuleDef_Init(&definition); }
