/*
 * A model of how a stream's blocks are shared: src/consumer/shard.c, step.c and stream_feed.c, and src/pool/read.c and
 * assemble.c. One worker writes a block, and several steps then take rows of it. Any worker may assemble such a step,
 * or the consumer does, or the block is itself the batch. blocks.sh checks it.
 *
 * What must hold:
 *   - Whoever copies a row finds the one that its step names: not a later block's, nor half of a write.
 *   - A buffer that the caller holds, or that someone is writing, is never handed out again.
 *   - Each row is delivered once and in order, from where the caller last went.
 *   - The consumer comes to its end, though each ring has one slot, and then no block has been leaked.
 *
 * What it leaves out:
 *   - The rings' own steps and the sleeps, which are ring.pml's. Here a claim, a result and a withdrawal are one step
 *     each, and a worker dies, is found dead and is replaced in one.
 *   - More shards than one, handing a shard to another worker, bad records, and giving up after many deaths.
 *   - The buffers of assembled batches, which are those of any job.
 *
 * Each BREAK_ name takes out one precaution, to show that the check would notice.
 */
#ifndef ROWS
#define ROWS 4 /* in the first epoch. Those after a jump have one batch */
#endif
#ifndef BATCH
#define BATCH 2
#endif
#ifndef DEATHS
#define DEATHS 1
#endif
#ifndef JUMPS
#define JUMPS 1 /* calls of rf_loader_set_epoch() */
#endif

#define DEPTH 2 /* of blocks, and of steps */

/* More than can be in use at once, since the real pools grow. The lowest is taken first, so reuse comes soon. */
#define BLOCKS 9
#define STEPS 5

#define NONE 255
#define TORN 254

mtype = { FREE, NEW, WAITING, POSTED, CLAIMED, DONE, COLLECTED };
mtype = { SERVED, LOST, STALE };

typedef Block {
    mtype state = FREE;
    mtype outcome;
    byte users;  /* its shard, and the steps that take from it */
    bool given;  /* its buffer has gone to the caller */
    byte opens;  /* the row to open the shard at, or NONE to go on */
    byte first;  /* the buffer's contents: the number of its first row, or TORN */
    byte rows
};

typedef Step {
    mtype state = FREE;
    mtype outcome;
    bool abandoned;
    byte first, rows;
    byte blocks[BATCH], offsets[BATCH] /* of each row */
};

Block block[BLOCKS];
Step step[STEPS];

/* The one slot of the owner's ring and of the shared ring, and the jobs that wait for them. */
byte read_slot = NONE, shared_slot = NONE;
chan waiting_reads = [BLOCKS] of { byte };
chan waiting_steps = [STEPS] of { byte };

/* The consumer's own. */
chan shard_blocks = [DEPTH] of { byte };
chan steps = [DEPTH] of { byte };
byte unfinished = NONE, held = NONE;
byte assembled, delivered; /* rows, counted over all epochs */
byte taken;                /* of the shard's first block */
byte end = ROWS;
bool open;

byte owner_at = NONE; /* the next row of the shard that the owner has open */
byte deaths, jumps;

hidden byte b, s, k, n;

#define is_running(job) (job.state == WAITING || job.state == POSTED || job.state == CLAIMED || job.state == DONE)
#define finds_row(st, i) (block[step[st].blocks[i]].first + step[st].offsets[i] == step[st].first + i)

/* ---- The consumer's calls. Each is part of one step, since it touches at most one shared word of a job. ---------- */

inline recycle(x) {
    block[x].state = FREE;
    block[x].outcome = 0;
    block[x].opens = 0;
    block[x].rows = 0;
    block[x].first = TORN
}

/* block_release() and rfi_job_discard(). One that a worker has begun is recycled when it is collected. */
inline release(x) {
    block[x].users--;
    if
    :: block[x].users == 0 && block[x].state == WAITING -> waiting_reads ?? eval(x); recycle(x)
    :: block[x].users == 0 && block[x].state == POSTED -> read_slot = NONE; recycle(x)
    :: block[x].users == 0 && block[x].state == COLLECTED && !block[x].given -> recycle(x)
#ifdef BREAK_WAIT_FOR_WRITER
    :: block[x].users == 0 && block[x].state == CLAIMED -> read_slot = NONE; recycle(x)
#endif
    :: else
    fi
}

inline cut_blocks() {
    do
    :: nempty(shard_blocks) -> shard_blocks ? b; release(b)
    :: empty(shard_blocks) -> break
    od;
    open = false;
    taken = 0
}

inline clear_step(x) {
    for (k : 0 .. BATCH - 1) {
#ifndef BREAK_COUNT_OF_USERS
        if
        :: k < step[x].rows -> b = step[x].blocks[k]; release(b)
        :: else
        fi;
#endif
        step[x].blocks[k] = 0;
        step[x].offsets[k] = 0
    }
    step[x].state = FREE;
    step[x].outcome = 0;
    step[x].abandoned = false;
    step[x].first = 0;
    step[x].rows = 0
}

/* dispose(): a step keeps its blocks for as long as a worker may read them. */
inline dispose(x) {
    if
    :: step[x].state == WAITING -> waiting_steps ?? eval(x); clear_step(x)
    :: step[x].state == POSTED -> shared_slot = NONE; clear_step(x)
    :: step[x].state == CLAIMED || step[x].state == DONE ->
#ifdef BREAK_WAIT_FOR_READER
        for (k : 0 .. BATCH - 1) {
            b = step[x].blocks[k];
            release(b)
        }
        step[x].rows = 0;
#endif
        step[x].abandoned = true
    :: else -> clear_step(x)
    fi
}

inline send(stage, x, slot, waiting) {
    if
    :: slot == NONE && len(waiting) == 0 -> slot = x; stage = POSTED
    :: else -> waiting ! x; stage = WAITING
    fi
}

inline ask() {
    b = 0;
    do
    :: block[b].state != FREE -> b++
    :: else -> break
    od;
    block[b].users = 1;
    block[b].opens = (open -> NONE : assembled);
    open = true;
    shard_blocks ! b;
    send(block[b].state, b, read_slot, waiting_reads)
}

inline take_row(x) {
    if
    :: unfinished == NONE ->
        unfinished = 0;
        do
        :: step[unfinished].state != FREE -> unfinished++
        :: else -> break
        od;
        step[unfinished].state = NEW;
        step[unfinished].first = assembled
    :: else
    fi;
    step[unfinished].blocks[step[unfinished].rows] = x;
    step[unfinished].offsets[step[unfinished].rows] = taken;
    step[unfinished].rows++;
#ifndef BREAK_COUNT_OF_USERS
    block[x].users++;
#endif
    assembled++;
    taken++;
    if
    :: taken == block[x].rows -> shard_blocks ? _; taken = 0; release(x)
    :: else
    fi
}

/* rfi_step_batch(). The caller may write to a batch, so a block that it gets must be nobody else's. */
inline deliver(x) {
    assert(step[x].first == delivered);
    delivered = delivered + BATCH;
    for (k : 0 .. BATCH - 1) {
        assert(step[x].state != NEW || finds_row(x, k))
    }
    b = step[x].blocks[0];
    if
#ifdef BREAK_WHOLE_BLOCK
    :: step[x].state == NEW && held == NONE && step[x].blocks[BATCH - 1] == b ->
#else
    :: step[x].state == NEW && held == NONE && step[x].blocks[BATCH - 1] == b && block[b].rows == BATCH ->
#endif
        held = b;
        block[b].given = true;
        block[b].first = TORN
    :: else
    fi;
    clear_step(x)
}

active proctype consumer() {
    byte x;

    do
    :: d_step { delivered < end && assembled < end && len(shard_blocks) < DEPTH -> ask() }

    /* rfi_dispatch_tend() */
    :: d_step { read_slot == NONE && nempty(waiting_reads) ->
        waiting_reads ? read_slot; block[read_slot].state = POSTED }
    :: d_step { shared_slot == NONE && nempty(waiting_steps) ->
        waiting_steps ? shared_slot; step[shared_slot].state = POSTED }
#ifndef BREAK_EARLY_VACATING
    :: d_step { read_slot != NONE && block[read_slot].state == DONE ->
        block[read_slot].state = COLLECTED;
        if
        :: block[read_slot].users == 0 -> recycle(read_slot)
        :: else
        fi;
        read_slot = NONE }
#else
    :: d_step { read_slot != NONE && block[read_slot].state == DONE -> block[read_slot].state = COLLECTED }
    :: d_step { read_slot != NONE && block[read_slot].state == FREE -> read_slot = NONE }
#endif

    /* An assembly that was lost is sent again, and if it has been abandoned, withdrawn only later. */
    :: d_step { shared_slot != NONE && step[shared_slot].state == DONE ->
        s = shared_slot;
        shared_slot = NONE;
        if
        :: step[s].outcome == LOST -> step[s].outcome = 0; send(step[s].state, s, shared_slot, waiting_steps)
        :: else -> step[s].state = COLLECTED
        fi }
    :: atomic {
#define is_disposable(i) (step[i].abandoned && step[i].state != CLAIMED && step[i].state != DONE)
        if
        :: is_disposable(0) -> x = 0
        :: is_disposable(1) -> x = 1
        :: is_disposable(2) -> x = 2
        :: is_disposable(3) -> x = 3
        :: is_disposable(4) -> x = 4
        fi;
        d_step { dispose(x); x = 0 } }

    /* rfi_assembler_fill() */
#define is_first_back(i) (shard_blocks ? [i] && block[i].state == COLLECTED)
    :: atomic {
        assembled < end && len(steps) < DEPTH &&
            (is_first_back(0) || is_first_back(1) || is_first_back(2) || is_first_back(3) || is_first_back(4) ||
             is_first_back(5) || is_first_back(6) || is_first_back(7) || is_first_back(8)) ->
        d_step {
            shard_blocks ? <x>;
            if
            :: block[x].outcome == SERVED -> take_row(x)
            :: else -> cut_blocks()
            fi;
            x = 0
        }
        if
        :: unfinished != NONE && step[unfinished].rows == BATCH ->
            if
            :: send(step[unfinished].state, unfinished, shared_slot, waiting_steps)
            :: skip /* the consumer will gather it */
            fi;
            steps ! unfinished;
            unfinished = NONE
        :: else
        fi }

#define is_first_ready(i) (steps ? [i] && !is_running(step[i]))
    :: d_step {
        is_first_ready(0) || is_first_ready(1) || is_first_ready(2) || is_first_ready(3) || is_first_ready(4) ->
        steps ? s; deliver(s) }

    /* The caller may keep a batch for good, so this alone is no way out of a deadlock. */
    :: d_step { held != NONE && nempty(waiting_reads) -> block[held].given = false; recycle(held); held = NONE }

    /* seek_delivered() */
    :: d_step { jumps < JUMPS && delivered < end && (nempty(steps) || nempty(shard_blocks)) ->
        jumps++;
        do
        :: nempty(steps) -> steps ? s; dispose(s)
        :: empty(steps) -> break
        od;
        if
        :: unfinished != NONE -> dispose(unfinished); unfinished = NONE
        :: else
        fi;
        cut_blocks();
        assembled = jumps * 4 * ROWS;
        delivered = assembled;
        end = assembled + BATCH }

    :: d_step { delivered == end && nempty(shard_blocks) -> cut_blocks() }
    :: timeout -> break
    od;

    assert(delivered == end);
    d_step {
        for (n : 0 .. BLOCKS - 1) {
            assert(block[n].state == FREE || n == held)
        }
        skip
    }
}

/* ---- The workers. The first owns the shard. ---------------------------------------------------------------------- */

inline write_block(x, count) {
    assert(block[x].state == CLAIMED && !block[x].given);
    block[x].first = owner_at;
    block[x].rows = count;
    block[x].outcome = SERVED;
    block[x].state = DONE;
    owner_at = owner_at + count;
    x = 0
}

active [2] proctype worker() {
    byte x;

end_idle:
    do
    :: d_step { _pid == 1 && read_slot != NONE && block[read_slot].state == POSTED ->
            x = read_slot;
            block[x].state = CLAIMED;
            owner_at = (block[x].opens == NONE -> owner_at : block[x].opens) }

        /* Where a block ends depends on time. */
        if
        :: d_step { owner_at != NONE -> write_block(x, 1) }
        :: d_step { owner_at != NONE -> write_block(x, BATCH) }
        :: d_step { owner_at != NONE -> write_block(x, BATCH + 1) }
        :: d_step { owner_at == NONE -> block[x].outcome = STALE; block[x].state = DONE; x = 0 }
        :: d_step { deaths < DEATHS ->
            deaths++; owner_at = NONE; block[x].outcome = LOST; block[x].state = DONE; x = 0 }
        fi
    :: d_step { shared_slot != NONE && step[shared_slot].state == POSTED -> x = shared_slot; step[x].state = CLAIMED }

        /* A block that is recycled stays spoilt, so it is enough to look at the last moment. */
        if
        :: d_step {
            for (k : 0 .. BATCH - 1) {
                assert(finds_row(x, k))
            }
            step[x].outcome = SERVED; step[x].state = DONE; x = 0 }
        :: d_step { deaths < DEATHS ->
            deaths++; owner_at = (_pid == 1 -> NONE : owner_at); step[x].outcome = LOST; step[x].state = DONE; x = 0 }
        fi
    od
}
