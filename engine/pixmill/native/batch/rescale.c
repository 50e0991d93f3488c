/* Implements rescale.h. A resize in the middle of a program, by the resizer that the decoders use. */
#include "rescale.h"

#include "../lines/render.h"

struct Rescaler {
    Workspace space;
};

bool rescale_image(Rescaler **rescaler, Shape from, Shape to, int64_t filter, const uint8_t *in, uint8_t *out,
                   bool fast) {
    if (!*rescaler && !(*rescaler = calloc(1, sizeof **rescaler))) return false;
    (*rescaler)->space.fast = fast && cpu_is_fast();
    int width = (int)from.width, height = (int)from.height;
    Lines lines = {in, width, width, height, height, .layout = from.channels == 1 ? GREY : PLANES};
    Target target = {.pixels = out,
                     .channels = (int)to.channels,
                     .height = (int)to.height,
                     .width = (int)to.width,
                     .box = {0, 0, (float)width, (float)height},
                     .rect = {0, 0, (int)to.width, (int)to.height}};
    AlphaRange alpha;
    return render_lines(&(*rescaler)->space, &lines, (Filter)(filter & 3), &target, 1, &alpha);
}

void rescaler_free(Rescaler *rescaler) {
    if (rescaler) workspace_trim(&rescaler->space, 0);
    free(rescaler);
}
