/* The methods of Decoder that serve packed datasets and the loader. Each releases the GIL while it works. */
#pragma once

#define PY_SSIZE_T_CLEAN
#include <Python.h>

#include "../jpeg/state.h"

/* A decoder frees its scratch memory after a file that needed this much. */
#define MAX_KEPT_SCRATCH ((size_t)48 << 20)

PyObject *training_survey(Decoder *decoder, PyObject *args);
PyObject *training_crop_encoded(Decoder *decoder, PyObject *args);
PyObject *training_crop_pixels(Decoder *decoder, PyObject *args);
