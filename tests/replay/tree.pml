/*
 * The replay buffer's tree of sums, with two leaves: updaters who may die at any step, and a sampler that catches up
 * for them. It follows src/replay/priority.c, and assumes sequential consistency. If no mass changes during the
 * sampler's call, the root that it then reads must be the true sum, whoever is dead, stopped or has just woken.
 *
 * Each BREAK_ name removes one safeguard, and the search must then find a fault.
 */
#define ROOT 2

byte truth[2], mass[3], tag[3], mark[2];
byte begun, changes;

inline refresh(node) {
    do
    :: old = tag[node];
        if
        :: node == ROOT -> sum = mass[0]; sum = sum + mass[1]
        :: else -> sum = truth[node % 2]
        fi;
        atomic {
#ifdef BREAK_TAG
            old = tag[node];
#endif
            if
            :: tag[node] == old -> tag[node]++; mass[node] = sum; tries = 2
#ifdef BREAK_SECOND_TRY
            :: else -> tries = 2
#else
            :: else -> tries++
#endif
            fi;
            old = 0; sum = 0;
            if
            :: tries == 2 -> tries = 0; break
            :: else
            fi
        }
    od
}

inline sum_up() {
    refresh(leaf);
    refresh(ROOT)
}

/* A death is a step that is never taken, which every interleaving that ends early already is. */
active [2] proctype updater() {
    byte leaf, old, sum, tries;

    do
    :: atomic { begun < UPDATES -> begun++; if :: leaf = 0 :: leaf = 1 fi };
#ifndef BREAK_MARK
        mark[_pid] = leaf + 1;
#endif
        atomic { truth[leaf] = 1 << changes; changes++ };
        sum_up();
        atomic { mark[_pid] = 0; leaf = 0 }
    :: else -> break
    od
}

active proctype sampler() {
    byte slot, leaf, old, sum, tries, before;

    before = changes;
    for (slot : 0 .. 1) {
        if
        :: atomic { mark[slot] -> leaf = mark[slot] - 1 }; sum_up()
        :: !mark[slot]
        fi
    };
    assert(changes != before || mass[ROOT] == truth[0] + truth[1])
}
