/*
 * A transition's walk over the links of the replay buffer, while one environment's pusher laps it. It follows
 * src/replay/transitions.c and push.c, and assumes sequential consistency. swap.pml shows that rows enter and leave in
 * order, whoever pushes or dies, so one pusher serves here. Row n holds the number n, and lies in place n.
 *
 * Each BREAK_ name removes one safeguard, and the search must then find a fault.
 */
#define CAPACITY 4
#define CELLS (CAPACITY + 1)
#define FRAMES 3
#define AT(place) (((place) - 1) % CAPACITY)

byte place_at[CAPACITY], cell_at[CAPACITY]; /* an entry */
byte followed[CAPACITY], follower[CAPACITY]; /* a successor: the place of the row that has it, and where it lies */
byte value[CELLS], link[CELLS];

active proctype pusher() {
    byte row, spare = CAPACITY, evicted;

    for (row : 1 .. ROWS) {
        value[spare] = row;
        link[spare] = row - 1;
        atomic {
            evicted = (place_at[AT(row)] -> cell_at[AT(row)] : AT(row));
            place_at[AT(row)] = row;
            cell_at[AT(row)] = spare;
            spare = evicted
        };
        atomic {
            if
            :: row > 1 -> followed[AT(row - 1)] = row - 1; follower[AT(row - 1)] = AT(row)
            :: else
            fi
        }
    }
}

inline give_up_unless(condition) {
    if
    :: condition
    :: else -> goto done
    fi
}

active proctype sampler() {
    byte cells[FRAMES + 1], copied[FRAMES + 1], own, oldest, before, i;

end:
    atomic { place_at[FRAMES - 1] -> own = place_at[FRAMES - 1]; cells[FRAMES - 1] = cell_at[FRAMES - 1] };
    oldest = own;
    for (i : 1 .. FRAMES - 1) {
        before = link[cells[FRAMES - i]];
        atomic { give_up_unless(before && place_at[AT(before)] == before); cells[FRAMES - i - 1] = cell_at[AT(before)] };
#ifndef BREAK_LOOK_AT_EACH_LINK
        give_up_unless(place_at[AT(oldest)] == oldest);
#endif
        oldest = before
    };
    atomic {
#ifdef BREAK_SUCCESSORS_LAP
        give_up_unless(followed[AT(own)]);
#else
        give_up_unless(followed[AT(own)] == own);
#endif
        before = follower[AT(own)]
    };
    cells[FRAMES] = cell_at[before];
    for (i : 0 .. FRAMES) { copied[i] = value[cells[i]] };
#ifdef BREAK_LOOK_AT_OLDEST
    give_up_unless(place_at[AT(own)] == own);
#else
    give_up_unless(place_at[AT(oldest)] == oldest);
#endif
    atomic { for (i : 0 .. FRAMES) { assert(copied[i] == own - (FRAMES - 1) + i) } };
done:
    skip
}
