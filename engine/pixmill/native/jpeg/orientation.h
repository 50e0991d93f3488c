/* The interface of orientation.c. The orientation as Pillow's getexif() gives it: EXIF's first directory, else XMP. */
#pragma once

#include "../common/base.h"

/* 1 to 8 from the payloads of the EXIF and XMP segments, either of which may be empty; 0 where unsure. */
int orientation_read(Bytes exif, Bytes xmp);
