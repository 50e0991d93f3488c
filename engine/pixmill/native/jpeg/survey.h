/* The interface of survey.c. Estimates an image's levels without making a pixel: each MCU's mean colour comes from DC
   coefficients, and the variance inside MCUs from the energy of the others. */
#pragma once

#include "state.h"

/* Levels of red, green, blue and grey over the whole image. */
typedef struct {
    double means[4], squares[4];
    uint64_t fingerprint; /* of every block's mean, which no change of metadata or of entropy coding alters */
} Levels;

/* Checks every symbol of the file whose header has been read, and estimates its levels. */
bool survey_read(Decoder *decoder, Levels *levels);
