#include "stages/image/canvas.h"

#include "base/error.h"

rf_status rfi_canvas_renew(canvas *c, const uint32_t *size, size_t count, size_t element_size, rf_error *error)
{
    planes made = {NULL, {size[ACROSS], size[DOWN]}, count, element_size};

    if (!rfi_bytes_reserve(&c->memory[1], count * plane_size(&made) + 2 * (size_t)ROW_SLACK))
        return rfi_error_no_memory(error);

    const bytes old = c->memory[0];
    c->memory[0] = c->memory[1];
    c->memory[1] = old;
    made.data = c->memory[0].data + ROW_SLACK;
    c->now = made;
    return RF_OK;
}

size_t rfi_canvas_capacity(const canvas *c)
{
    return c->memory[0].capacity + c->memory[1].capacity + c->scratch.capacity;
}

void rfi_canvas_free(canvas *c)
{
    rfi_bytes_free(&c->memory[0]);
    rfi_bytes_free(&c->memory[1]);
    rfi_bytes_free(&c->scratch);
    c->now = (planes){0};
}
