/*
 * A model of src/ipc/ring.h and src/ipc/futex_wait.h, as the consumer, two workers and the supervisor use them. A step is
 * about one access to shared memory, or one system call. A worker may die before any of its steps. ring.sh checks it.
 *
 * What must hold:
 *   - Each job that is not abandoned is delivered once, in order, with its own result and its own buffer's contents.
 *   - A slot's body and a buffer have one writer at a time.
 *   - The consumer comes to its end. No sleep here has a timeout, so a lost wake shows as a deadlock.
 *
 * What it leaves out:
 *   - Weak memory ordering. Steps take effect in program order, so it says nothing about a missing barrier.
 *   - Livelock: it looks for states in which nothing can move, not for cycles.
 *   - Changes in the middle of the consumer's scans, which read both slots, or both sleepers' bits, in one step.
 *   - Addressed queues, second requests, spinning, the eventfd, resizing, closing, and giving up after many deaths.
 *   - The death of the consumer or the supervisor, and a futex that returns for no reason.
 *   - Whether the C is as the model is. tests/pool/steps.c kills the real worker at each of its steps.
 *
 * Values that nobody will read again are cleared, to keep the states few. A deadlock counts only once no death is left
 * to end it, so check with fewer DEATHS too.
 *
 * Each BREAK_ name takes out one precaution, to show that the check would notice.
 */
#define WORKERS 2
#define SLOTS 2 /* and as many buffers, and jobs in flight */
#ifndef JOBS
#define JOBS 3
#endif
#ifndef DEATHS
#define DEATHS 1
#endif
#ifndef ABANDONS
#define ABANDONS 1
#endif

#define NONE 255
#define ANY 254

mtype = { WITHDRAWN, POSTED, CLAIMED, DONE };
mtype = { REQUEST, SERVED, LOST };
mtype = { NEW, WAITING, SENT, READY, GONE };

/* The first three members are the slot's one word, and the others its body. */
typedef Slot {
    byte sequence;
    byte owner;
    mtype state = WITHDRAWN;
    mtype kind;
    byte job
};

Slot slots[SLOTS];
#define AT(number) slots[(number) % SLOTS]

byte buffers[SLOTS] = NONE; /* the job whose batch is in it. Job j has buffer j % SLOTS */

bool asleep[WORKERS];  /* the dorm's bits */
bool blocked[WORKERS]; /* in the kernel, on that futex */

byte awaited; /* the alarm: a sequence, ANY or 0 */
bool unrung;  /* the consumer has read its count, and that has not moved since */
bool consumer_blocked;

bool dead[WORKERS], gone[WORKERS], buried[WORKERS];

/* For the assertions alone: who may be writing. */
byte slot_writer[SLOTS] = NONE, buffer_writer[SLOTS] = NONE;

inline ring_alarm()
{
    unrung = false;
    consumer_blocked = false
}

inline wake(sleeper)
{
    if
    :: d_step { asleep[sleeper] -> asleep[sleeper] = false };
       blocked[sleeper] = false
    :: !asleep[sleeper]
    fi
}

/* ---- Workers ---- */

#ifdef BREAK_LAPPING
#define AFTER_LAP AT(place).sequence
#else
#define AFTER_LAP (AT(place).sequence - (SLOTS - 1))
#endif

/* ring_look() */
inline look()
{
    do
    :: AT(place).sequence < place -> break
    :: d_step { AT(place).sequence == place && AT(place).state == POSTED -> found = true }; break
    :: d_step { AT(place).sequence == place && AT(place).state != POSTED -> place++ }
    :: d_step { AT(place).sequence > place -> place = AFTER_LAP }
    od
}

#ifdef BREAK_COMPARE_AND_SWAP
#define IS_CLAIMABLE true
#else
#define IS_CLAIMABLE (AT(place).sequence == place && AT(place).state == POSTED)
#endif

#define HELD AT(place - 1)

inline serve()
{
    d_step {
        assert(HELD.kind == REQUEST);
        seen = HELD.job;
        assert(buffer_writer[seen % SLOTS] == NONE);
        buffer_writer[seen % SLOTS] = me;
        buffers[seen % SLOTS] = NONE
    };
    d_step { buffers[seen % SLOTS] = seen; buffer_writer[seen % SLOTS] = NONE }
}

/* ring_finish() and alarm_notify() */
inline finish()
{
#ifdef BREAK_RESULT_BEFORE_DONE
    d_step { HELD.state = DONE; HELD.owner = 0; slot_writer[(place - 1) % SLOTS] = NONE };
    d_step { HELD.kind = SERVED; HELD.job = seen; seen = 0 };
#else
    d_step { HELD.kind = SERVED; HELD.job = seen; seen = 0 };
    d_step { HELD.state = DONE; HELD.owner = 0; slot_writer[(place - 1) % SLOTS] = NONE };
#endif
    if
    :: d_step { awaited == place - 1 || awaited == ANY -> seen = awaited };
       if
       :: d_step { awaited == seen -> awaited = 0; seen = 0 }; ring_alarm()
       :: d_step { awaited != seen -> seen = 0 }
       fi
    :: awaited != place - 1 && awaited != ANY
    fi
}

/* await_news() */
inline rest()
{
    asleep[me] = true;
#ifndef BREAK_WORKERS_LAST_LOOK
    look();
#endif
    if
    :: d_step { found -> asleep[me] = false; found = false }
    :: d_step { !found -> blocked[me] = asleep[me] };
end:   do
       :: d_step { !blocked[me] && asleep[me] -> blocked[me] = true }
       :: !blocked[me] && !asleep[me] -> break
       od
    fi
}

active [WORKERS] proctype worker()
{
    byte me = _pid, place = 1, seen;
    bool found;

    do
    :: {
        do
        :: look();
           if
           :: d_step {
                  found && IS_CLAIMABLE ->
                  assert(slot_writer[place % SLOTS] == NONE);
                  slot_writer[place % SLOTS] = me;
                  AT(place).state = CLAIMED;
                  AT(place).owner = me;
                  place++;
                  found = false
              };
              serve();
              finish()
           :: d_step { found && !IS_CLAIMABLE -> place++; found = false }
           :: !found -> rest()
           fi
        od
       } unless {
        d_step {
            dead[me] ->
            for (seen : 0 .. SLOTS - 1) {
                slot_writer[seen] = (slot_writer[seen] == me -> NONE : slot_writer[seen]);
                buffer_writer[seen] = (buffer_writer[seen] == me -> NONE : buffer_writer[seen])
            };
            blocked[me] = false;
            place = 1;
            seen = 0;
            found = false;
            gone[me] = true
        }
       };
       d_step { buried[me] -> buried[me] = false; dead[me] = false } /* from here on it is its own replacement */
    od
}

/* ---- The supervisor: bury() ---- */

#ifdef BREAK_OWNER_CHECK
#define IS_VICTIMS(s) (s.state == CLAIMED)
#else
#define IS_VICTIMS(s) (s.state == CLAIMED && s.owner == victim)
#endif

inline return_claim()
{
    do
    :: d_step {
           i < SLOTS && IS_VICTIMS(slots[i]) ->
           assert(slot_writer[i] == NONE);
           slots[i].kind = LOST;
           slots[i].job = NONE
       };
       d_step { slots[i].state = DONE; slots[i].owner = 0; i = 0 };
       break
    :: d_step { i < SLOTS && !IS_VICTIMS(slots[i]) -> i++ }
    :: d_step { i == SLOTS -> i = 0 }; break
    od
}

active proctype supervisor()
{
    byte victim, i;

end:
    do
    :: d_step { gone[0] || gone[1] -> victim = (gone[0] -> 0 : 1); gone[victim] = false; asleep[victim] = false };
#ifndef BREAK_RETURN_OF_CLAIMS
       return_claim();
#endif
       wake(1 - victim);
#ifndef BREAK_RING_AFTER_DEATH
       ring_alarm();
#endif
       d_step { buried[victim] = true; victim = 0 }
    od
}

/* The workers are alike, so the first to die may as well be worker 0. */
active proctype killer()
{
    byte deaths;

end:
    do
    :: d_step { deaths < DEATHS && !dead[0] -> dead[0] = true; deaths++ }
    :: d_step { deaths < DEATHS && !dead[1] && deaths -> dead[1] = true; deaths++ }
    od
}

/* ---- The consumer: dispatch.c and waiter.c. Its variables are global only for the inlines' sake. ---- */

local mtype jobs[JOBS] = NEW;
local bool abandoned[JOBS];
local byte occupants[SLOTS] = NONE;
local byte head, next = 1, abandons, k;

#define IS_IN(job, s) (occupants[s] == job)
#define SLOT_OF(job) (IS_IN(job, 0) -> 0 : 1)
#define HAS_RESULT(s) (occupants[s] != NONE && slots[s].state == DONE)
#define IS_UNCLAIMED(s) (occupants[s] != NONE && slots[s].state == POSTED)

#ifdef BREAK_WAIT_FOR_ABANDONED
#define HAS_BUFFER(job) (job < SLOTS || job - SLOTS < head)
#else
#define HAS_BUFFER(job) (job < SLOTS || jobs[job - SLOTS] == GONE)
#endif

/* rfi_job_collect() and redo() */
inline collect(s)
{
    if
    :: HAS_RESULT(s) ->
        assert(slots[s].kind == LOST || (slots[s].kind == SERVED && slots[s].job == occupants[s]));
        jobs[occupants[s]] = (abandoned[occupants[s]] -> GONE : (slots[s].kind == LOST -> WAITING : READY));
        occupants[s] = NONE;
        slots[s].kind = 0;
        slots[s].job = 0
    :: else
    fi
}

/* Sets k to the first job that is to be posted, or to JOBS. */
inline choose()
{
    k = head;
    do
    :: k < JOBS && !(jobs[k] == WAITING || (jobs[k] == NEW && HAS_BUFFER(k))) -> k++
    :: else -> break
    od;
    skip
}

/* ring_post(). It wakes nobody, which is the least that the real one may do. */
inline post()
{
    d_step {
        assert(slot_writer[next % SLOTS] == NONE && buffer_writer[k % SLOTS] == NONE);
        AT(next).kind = REQUEST;
        AT(next).job = k
    };
    d_step {
        AT(next).sequence = next;
        AT(next).owner = 0;
        AT(next).state = POSTED;
        occupants[next % SLOTS] = k;
        jobs[k] = SENT;
        next++
    }
}

/* rfi_job_discard() and ring_withdraw() */
inline abandon()
{
    if
    :: slots[SLOT_OF(head)].state == POSTED ->
        slots[SLOT_OF(head)].state = WITHDRAWN;
        occupants[SLOT_OF(head)] = NONE;
        jobs[head] = GONE
    :: else -> abandoned[head] = true
    fi;
    head++;
    abandons++
}

/* rfi_wake_for_queue(), which wakes one worker and only if none is awake; then doze(). */
inline wait()
{
    if
    :: asleep[0] && asleep[1] && (IS_UNCLAIMED(0) || IS_UNCLAIMED(1)) ->
        if
        :: d_step { asleep[0] -> asleep[0] = false }; blocked[0] = false
        :: d_step { asleep[1] -> asleep[1] = false }; blocked[1] = false
        :: else
        fi
    :: else
    fi;
    unrung = true;
    d_step { awaited = (jobs[head] == SENT -> slots[SLOT_OF(head)].sequence : ANY) };
    if
#ifndef BREAK_CONSUMERS_LAST_LOOK
    :: HAS_RESULT(0) && (jobs[head] != SENT || IS_IN(head, 0))
    :: HAS_RESULT(1) && (jobs[head] != SENT || IS_IN(head, 1))
#endif
    :: else ->
        d_step { consumer_blocked = unrung; unrung = false };
        !consumer_blocked
    fi;
    d_step { awaited = 0; unrung = false }
}

#define CAN_POST (k < JOBS && occupants[next % SLOTS] == NONE)

active proctype consumer()
{
    do
    :: head == JOBS -> break
    :: d_step { head < JOBS -> collect(0); collect(1); choose() };
       if
       :: CAN_POST -> post()
       :: d_step {
              !CAN_POST && jobs[head] == READY ->
              assert(buffers[head % SLOTS] == head && buffer_writer[head % SLOTS] == NONE);
              buffers[head % SLOTS] = NONE;
              jobs[head] = GONE;
              head++
          }
       :: d_step { !CAN_POST && jobs[head] == SENT && abandons < ABANDONS -> abandon() }
       :: !CAN_POST && jobs[head] != READY -> wait()
       fi
    od
}
