/*
 * The replay buffer's ring: two writer slots whose pushers may die at any step, the heirs who take their writer slots, and a sampler.
 * A stop of any length is just one of the interleavings. It follows src/replay/writer_slot.c and push.c, and assumes
 * sequential consistency. It leaves out back-off requests and the lagging count, and links and priorities, for which
 * see links.pml and tree.pml.
 *
 * Each BREAK_ name removes one safeguard, and the search must then find a fault.
 */
#define SLOTS 2
#define CELLS (CAPACITY + SLOTS)
#define ENTRY(lap, cell) ((lap) * CELLS + (cell))
#define LAP(entry) ((entry) / CELLS)
#define CELL(entry) ((entry) % CELLS)

byte ring[CAPACITY], front[CELLS], back[CELLS], keeper[CELLS]; /* a row has two halves */
byte spare[SLOTS], position[SLOTS], evicting[SLOTS];
bool doomed[SLOTS];
byte begun, deaths, retired;
byte pushed, row_of[ROWS]; /* what a bystander knows */

inline keep_evicted() {
#ifdef BREAK_KEEPER_FIRST
    spare[me] = CELL(evicting[me]);
    keeper[spare[me]] = me
#else
    keeper[CELL(evicting[me])] = me;
    spare[me] = CELL(evicting[me])
#endif
}

#define OFFERED ENTRY(LAP(evicting[me]) + 1, spare[me])

inline inherit() {
    if
    :: CELL(evicting[me]) != spare[me] ->
        took = ring[position[me]] == OFFERED;
#ifndef BREAK_LOOK_AT_SLOTS
        took = took || evicting[1 - me] == OFFERED;
#endif
        took = took || keeper[spare[me]] != me;
        if
        :: took -> keep_evicted()
        :: else
        fi
    :: else
    fi;
    took = false
}

#define AT (id % CAPACITY)

inline push() {
    front[spare[me]] = row;
    back[spare[me]] = row;
    do
    :: entry = ring[AT];
        if
        :: LAP(entry) > id / CAPACITY -> id = (LAP(entry) - 1) * CAPACITY + AT + 1
        :: else ->
            position[me] = AT;
            evicting[me] = (entry -> entry : AT);
            atomic {
                took = ring[AT] == entry;
                if
                :: took ->
                    assert(id == pushed); /* it replaces the oldest, and leaves no gap */
                    ring[AT] = ENTRY(LAP(entry) + 1, spare[me]);
                    row_of[id] = row;
                    pushed++
                :: else
                fi
            };
            if
            :: took -> keep_evicted(); break
            :: else
            fi
        fi
    od
}

proctype pusher(byte me) {
    byte row, id, entry;
    bool took;

again:
    atomic { doomed[me] = false; row = 0; id = 0; entry = 0; took = false };
    {
        inherit();
        do
        :: atomic { begun < ROWS -> begun++; row = begun; id = 0; entry = 0; took = false }; push()
        :: begun == ROWS -> break
        od
    } unless { doomed[me] -> goto again };
    retired++
}

proctype killer() {
end:
    do
    :: atomic { deaths < DEATHS -> deaths++; if :: doomed[0] = true :: doomed[1] = true fi }
    od
}

proctype sampler() {
    byte entry, first, second;

end:
    atomic { ring[0] -> entry = ring[0] };
    first = front[CELL(entry)];
    second = back[CELL(entry)];
    atomic {
#ifndef BREAK_SECOND_LOOK
        if
        :: ring[0] != entry -> goto done
        :: else
        fi;
#endif
        assert(first == second && first == row_of[(LAP(entry) - 1) * CAPACITY]);
done:
        entry = 0; first = 0; second = 0
    }
}

init {
    byte i, cells;

    atomic {
        for (i : 0 .. SLOTS - 1) {
            spare[i] = CAPACITY + i;
            evicting[i] = CAPACITY + i;
            keeper[CAPACITY + i] = i;
            run pusher(i)
        };
        run killer();
        run sampler()
    };

    /* No cell is lost or has two owners. */
    atomic {
        retired == SLOTS ->
        for (i : 0 .. CAPACITY - 1) { cells = cells | 1 << (ring[i] -> CELL(ring[i]) : i) };
        assert((cells | 1 << spare[0] | 1 << spare[1]) == (1 << CELLS) - 1)
    }
}
