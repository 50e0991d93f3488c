/* Lets a process survive reading a mapped file that was cut short. `_lost_pages.pyi` states the contract.

   Reading a page that its file has lost raises SIGBUS. While a watched map has readers, the handler puts zeros in place
   of the lost pages, so that the read ends and `leave` can report it. Every other SIGBUS goes to the previous handler.
   Only the handler runs without the GIL. */

#define PY_SSIZE_T_CLEAN
#include <Python.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#define CAPSULE "pixmill.system._lost_pages.Watch"

typedef struct Watch {
    uintptr_t start, end;
    /* The last byte of the last page that is not zero, if any. A cut within that page zeroes it and raises nothing. */
    const volatile unsigned char *sentinel;
    _Atomic uintptr_t zeros_from; /* `end` while no page has been replaced. */
    atomic_int readers;
    int is_cut, is_free;
    struct Watch *next;
} Watch;

static Watch *_Atomic watches; /* They are reused and never freed, since the handler may be walking the list. */
static struct sigaction previous;
static uintptr_t page_size;
static long all_readers;

static int replace_with_zeros(Watch *watch, uintptr_t page) {
    uintptr_t known = watch->zeros_from;
    while (page < known && !atomic_compare_exchange_weak(&watch->zeros_from, &known, page)) {
    }
    return mmap((void *)page, watch->end - page, PROT_READ, MAP_PRIVATE | MAP_ANON | MAP_FIXED, -1, 0) != MAP_FAILED;
}

static void on_sigbus(int number, siginfo_t *info, void *Py_UNUSED(context)) {
    int is_fault = info->si_code == BUS_ADRERR || info->si_code == BUS_OBJERR || info->si_code == BUS_ADRALN;
    uintptr_t address = (uintptr_t)info->si_addr;
    for (Watch *watch = watches; is_fault && watch; watch = watch->next) {
        if (watch->readers && watch->start <= address && address < watch->end &&
            replace_with_zeros(watch, address - address % page_size))
            return;
    }
    sigaction(number, &previous, NULL);
    previous = (struct sigaction){.sa_handler = SIG_DFL}; /* That handler may pass the signal back to this one. */
    if (!is_fault) /* A fault comes again by itself. */
        raise(number);
}

/* faulthandler and PyTorch's workers install handlers of their own, at any time. */
static void install_handler(void) {
    struct sigaction found, ours = {.sa_sigaction = on_sigbus, .sa_flags = SA_SIGINFO | SA_ONSTACK};
    sigemptyset(&ours.sa_mask);
    if (sigaction(SIGBUS, &ours, &found) == 0 && found.sa_sigaction != on_sigbus)
        previous = found;
}

static void add_reader(Watch *watch) {
    if (!all_readers++)
        install_handler();
    watch->readers++;
}

/* Once nobody is left to report the zeros, they are made unreadable, so that they never pass for data. */
static void hide_zeros(const Watch *watch) {
    if (watch->zeros_from < watch->end)
        mprotect((void *)watch->zeros_from, watch->end - watch->zeros_from, PROT_NONE);
}

static void remove_reader(Watch *watch) {
    if (!watch->readers) /* The reader entered before a fork. */
        return;
    all_readers--;
    if (!--watch->readers)
        hide_zeros(watch);
}

static void forget_readers(void) {
    for (Watch *watch = watches; watch; watch = watch->next) {
        if (atomic_exchange(&watch->readers, 0))
            hide_zeros(watch);
    }
    all_readers = 0;
}

/* Any cut takes the last page, or the end of it. The watch must have a reader. */
static int is_cut(Watch *watch) {
    if (!watch->is_cut && watch->zeros_from == watch->end) {
        (void)*(const volatile unsigned char *)(watch->end - 1);
        watch->is_cut = watch->sentinel && !*watch->sentinel;
    }
    return watch->is_cut |= watch->zeros_from < watch->end;
}

static void find_sentinel(Watch *watch) {
    uintptr_t last = watch->end - 1;
    add_reader(watch);
    for (uintptr_t at = last; !watch->sentinel && at >= last - last % page_size; at--) {
        if (*(const volatile unsigned char *)at)
            watch->sentinel = (const unsigned char *)at;
    }
    remove_reader(watch);
}

static Watch *unused_watch(void) {
    for (Watch *watch = watches; watch; watch = watch->next) {
        if (watch->is_free)
            return watch;
    }
    Watch *watch = calloc(1, sizeof *watch);
    if (watch) {
        watch->is_free = 1;
        watch->next = watches;
        watches = watch;
    }
    return watch;
}

static void free_watch(PyObject *capsule) {
    Watch *watch = PyCapsule_GetPointer(capsule, CAPSULE);
    all_readers -= atomic_exchange(&watch->readers, 0);
    watch->is_free = 1;
}

static PyObject *watch_map(PyObject *Py_UNUSED(module), PyObject *mapping) {
    Py_buffer view;
    if (PyObject_GetBuffer(mapping, &view, PyBUF_SIMPLE) < 0)
        return NULL;
    uintptr_t start = (uintptr_t)view.buf, end = start + (uintptr_t)view.len;
    int is_map = view.readonly && start < end && start % page_size == 0;
    PyBuffer_Release(&view);
    if (!is_map)
        return PyErr_Format(PyExc_ValueError, "expected a read-only mmap");
    Watch *watch = unused_watch();
    PyObject *capsule = watch ? PyCapsule_New(watch, CAPSULE, free_watch) : PyErr_NoMemory();
    if (capsule) {
        watch->start = start;
        watch->zeros_from = watch->end = end;
        watch->sentinel = NULL;
        watch->is_cut = watch->is_free = 0;
        find_sentinel(watch);
    }
    return capsule;
}

static int are_watches(PyObject *given) {
    int are_all = PyTuple_Check(given);
    for (Py_ssize_t number = 0; are_all && number < PyTuple_Size(given); number++)
        are_all = PyCapsule_IsValid(PyTuple_GetItem(given, number), CAPSULE);
    if (!are_all)
        PyErr_SetString(PyExc_TypeError, "expected a tuple of watches");
    return are_all;
}

static Watch *watch_at(PyObject *given, Py_ssize_t number) {
    return PyCapsule_GetPointer(PyTuple_GetItem(given, number), CAPSULE);
}

static void for_each(PyObject *given, void (*act)(Watch *)) {
    for (Py_ssize_t number = 0; number < PyTuple_Size(given); number++)
        act(watch_at(given, number));
}

static Py_ssize_t first_cut(PyObject *given) {
    for (Py_ssize_t number = 0; number < PyTuple_Size(given); number++) {
        if (is_cut(watch_at(given, number)))
            return number;
    }
    return -1;
}

static PyObject *enter(PyObject *Py_UNUSED(module), PyObject *given) {
    if (!are_watches(given))
        return NULL;
    for_each(given, add_reader);
    Py_ssize_t cut = first_cut(given);
    if (cut >= 0)
        for_each(given, remove_reader);
    return PyLong_FromSsize_t(cut);
}

static PyObject *leave(PyObject *Py_UNUSED(module), PyObject *given) {
    if (!are_watches(given))
        return NULL;
    Py_ssize_t cut = first_cut(given);
    for_each(given, remove_reader);
    return PyLong_FromSsize_t(cut);
}

static PyMethodDef methods[] = {
    {"watch", watch_map, METH_O, NULL}, {"enter", enter, METH_O, NULL}, {"leave", leave, METH_O, NULL}, {0}};
static PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "_lost_pages", .m_methods = methods};

PyMODINIT_FUNC PyInit__lost_pages(void) {
    page_size = (uintptr_t)sysconf(_SC_PAGESIZE);
    pthread_atfork(NULL, NULL, forget_readers);
    return PyModule_Create(&definition);
}
