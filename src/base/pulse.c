#include "base/pulse.h"

static pulse_callback *host;

void rfi_pulse_set(pulse_callback *callback)
{
    host = callback;
}

rf_status rfi_pulse(rf_error *error)
{
    return host ? host(error) : RF_OK;
}
