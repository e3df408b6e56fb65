/* With no workers, a filter that keeps nothing holds the caller's thread for as long as the data lasts. */
#ifndef RF_BASE_PULSE_H
#define RF_BASE_PULSE_H

#include <ringfeed.h>

typedef rf_status pulse_callback(rf_error *error);

/* For a host that acts on signals only between calls. It does this before it opens any loader. */
void rfi_pulse_set(pulse_callback *callback);

/* Long work that has nothing to show calls this now and then, and ends if it fails. */
rf_status rfi_pulse(rf_error *error);

#endif
