#include "pool/cpu_migration.h"

#include <sched.h>

#include "base/clock.h"
#include "base/number.h"

/* A shorter burst would be over before the move had paid. */
#define PATIENCE MILLISECOND

/* The other CPUs may be busy with other programs, and the kernel then undoes the move. So each makes the next rarer. */
#define LONGEST_HOLD SECOND

bool rfi_migration_observe(cpu_migration *c, bool sharing, uint64_t now)
{
    if (!sharing)
        c->since = now;
    if (now - c->since < PATIENCE || now < c->held_until)
        return false;
    c->hold = clamp_u64(2 * c->hold, PATIENCE, LONGEST_HOLD);
    c->held_until = now + c->hold;
    c->since = now;
    return true;
}

void rfi_leave_cpu(void)
{
    const int here = sched_getcpu();
    cpu_set_t usable, others, found;

    if (here < 0 || sched_getaffinity(0, sizeof usable, &usable) != 0)
        return;
    others = usable;
    CPU_CLR((size_t)here, &others);
    if (sched_setaffinity(0, sizeof others, &others) != 0)
        return; /* as it does for an empty set */

    /* If someone else has placed this process in the meantime, that stands. */
    if (sched_getaffinity(0, sizeof found, &found) == 0 && CPU_EQUAL(&found, &others))
        sched_setaffinity(0, sizeof usable, &usable);
}
