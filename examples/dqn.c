/*
 * A small DQN: actor processes play Catch and push their steps into a replay buffer, and the learner samples it by
 * priority.
 *
 *     cc -O2 dqn.c -o dqn $(pkg-config --cflags --libs ringfeed) -lm
 *     ./dqn
 *
 * A ball falls from the top of a board, drifting and bouncing off the walls. The paddle at the bottom moves by one
 * column a step, and earns 1 for being under the ball when it lands, or else -1.
 */
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include <math.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <ringfeed.h>

enum { WIDTH = 7, HEIGHT = 8, DRIFTS = 3, ACTIONS = 3 };
enum { ACTORS = 3, CAPACITY = 20000, BATCH = 32, UPDATES = 20000, REPORTS = 10, TARGET_PERIOD = 100 };
#define DISCOUNT 0.95
#define RATE 0.02F

/* ---- The game ---- */

enum { COLUMN, ROW, DRIFT, PADDLE, FEATURES };

typedef struct {
    uint8_t at[FEATURES];
} game;

enum { OPENINGS = WIDTH * DRIFTS * WIDTH };

static game opening(long number)
{
    return (game){{[COLUMN] = number % WIDTH, [DRIFT] = number / WIDTH % DRIFTS, [PADDLE] = number / WIDTH / DRIFTS}};
}

/* Returns the reward, which is not 0 just when the game is over. */
static float play(game *g, int action)
{
    const int paddle = g->at[PADDLE] + action - 1, ahead = g->at[COLUMN] + g->at[DRIFT] - 1;

    if (paddle >= 0 && paddle < WIDTH)
        g->at[PADDLE] = paddle;
    if (ahead < 0 || ahead >= WIDTH)
        g->at[DRIFT] = 2 - g->at[DRIFT];
    g->at[COLUMN] += g->at[DRIFT] - 1;
    if (++g->at[ROW] < HEIGHT - 1)
        return 0;
    return g->at[COLUMN] == g->at[PADDLE] ? 1 : -1;
}

/* ---- The network: each feature one-hot, a layer of rectifiers, and a value for each action ---- */

enum { HIDDEN = 64, LEVELS = 8 };

typedef struct {
    float in[FEATURES][LEVELS][HIDDEN], out[ACTIONS][HIDDEN];
} network;

/* Returns the best action. */
static int evaluate(const network *n, game g, float hidden[HIDDEN], float values[ACTIONS])
{
    int best = 0;

    for (int h = 0; h < HIDDEN; h++) {
        float sum = 0;
        for (int f = 0; f < FEATURES; f++)
            sum += n->in[f][g.at[f]][h];
        hidden[h] = sum > 0 ? sum : 0;
    }
    for (int a = 0; a < ACTIONS; a++) {
        values[a] = 0;
        for (int h = 0; h < HIDDEN; h++)
            values[a] += n->out[a][h] * hidden[h];
        best = values[a] > values[best] ? a : best;
    }
    return best;
}

static int best_action(const network *n, game g)
{
    float hidden[HIDDEN], values[ACTIONS];

    return evaluate(n, g, hidden, values);
}

/* One step of gradient descent on the squared error, which it returns unsquared. */
static float train(network *n, game g, int action, float goal, float weight)
{
    float hidden[HIDDEN], values[ACTIONS];

    evaluate(n, g, hidden, values);

    const float error = goal - values[action], step = RATE * weight * error;
    for (int h = 0; h < HIDDEN; h++) {
        for (int f = 0; hidden[h] > 0 && f < FEATURES; f++)
            n->in[f][g.at[f]][h] += step * n->out[action][h];
        n->out[action][h] += step * hidden[h];
    }
    return error;
}

static void randomise(network *n)
{
    for (int h = 0; h < HIDDEN; h++) {
        for (int i = 0; i < FEATURES * LEVELS; i++)
            n->in[i / LEVELS][i % LEVELS][h] = (float)(drand48() - 0.5) / 2;
        for (int a = 0; a < ACTIONS; a++)
            n->out[a][h] = (float)(drand48() - 0.5) / 4;
    }
}

static int percent_caught(const network *n)
{
    int caught = 0;

    for (int number = 0; number < OPENINGS; number++) {
        game g = opening(number);
        float reward = 0;

        while (reward == 0)
            reward = play(&g, best_action(n, g));
        caught += reward > 0;
    }
    return 100 * caught / OPENINGS;
}

/* ---- Actors and learner ---- */

/* The state after a step is that of the next row, so each is stored once. */
static const rf_field fields[] = {{.name = "state", .dtype = RF_UINT8, .ndim = 1, .shape = {FEATURES}},
                                  {.name = "action", .dtype = RF_INT32},
                                  {.name = "reward", .dtype = RF_FLOAT32},
                                  {.name = "done", .dtype = RF_BOOL}};

static rf_error failure;

static void check(bool succeeded)
{
    if (!succeeded) {
        fprintf(stderr, "dqn: %s\n", failure.message);
        exit(EXIT_FAILURE);
    }
}

/* An actor reads the weights while the learner writes them. A mixture of old and new is still a fair policy. */
static void act(const char *handle, const network *shared, double exploration)
{
    /* Any process could attach so. A fork could also use its parent's. */
    rf_replay *replay = rf_replay_attach(handle, &failure);

    check(replay);
    for (;;) {
        game after = opening(lrand48() % OPENINGS);

        for (float reward = 0; reward == 0;) {
            const game before = after;
            const int32_t action = drand48() < exploration ? (int)(lrand48() % ACTIONS) : best_action(shared, before);

            reward = play(&after, action);

            const bool done = reward != 0;
            check(rf_replay_push(replay, (const void *[]){&before, &action, &reward, &done}, 1, NULL, &failure) ==
                  RF_OK);
        }
        usleep(100); /* a real environment takes time */
    }
}

static pid_t start_actor(const rf_replay *replay, const network *shared, int index)
{
    const pid_t learner = getpid(), actor = fork();

    if (actor < 0) {
        perror("dqn: fork");
        exit(EXIT_FAILURE);
    }
    if (actor > 0)
        return actor;
    srand48(index + 1);
    if (prctl(PR_SET_PDEATHSIG, SIGKILL) == 0 && getppid() == learner)
        act(rf_replay_handle(replay), shared, 1.0 / (1 + 2 * index));
    _exit(EXIT_FAILURE);
}

static void learn(rf_replay *replay, network *online, const network *target, double beta)
{
    game before[BATCH], after[BATCH];
    int32_t actions[BATCH];
    bool done[BATCH];
    float rewards[BATCH], discounts[BATCH], weights[BATCH], hidden[HIDDEN], values[ACTIONS];
    uint64_t ids[BATCH];
    double priorities[BATCH];
    const rf_replay_draw draw = {.size = sizeof draw,
                                 .beta = beta,
                                 .ids = ids,
                                 .weights = weights,
                                 .gamma = DISCOUNT,
                                 .next_obs = (void *[]){after},
                                 .discounts = discounts};

    check(rf_replay_sample(replay, (void *[]){before, actions, rewards, done}, BATCH, &draw, &failure) == RF_OK);
    for (int i = 0; i < BATCH; i++) {
        const int best = evaluate(target, after[i], hidden, values);
        const float goal = rewards[i] + discounts[i] * values[best];

        priorities[i] = fabsf(train(online, before[i], actions[i], goal, weights[i])) + 0.05;
    }
    check(rf_replay_update(replay, ids, priorities, BATCH, &failure) == RF_OK);
}

int main(void)
{
    const rf_replay_spec spec = {.size = sizeof spec,
                                 .fields = fields,
                                 .field_count = 4,
                                 .capacity = CAPACITY,
                                 .seed = 1,
                                 .alpha = 0.6,
                                 .episode_ends = (const char *[]){"done", NULL},
                                 .autoreset = RF_AUTORESET_DISABLED,
                                 .observations = (const char *[]){"state", NULL}};
    network *target = mmap(NULL, sizeof *target, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    rf_replay *replay = rf_replay_create(&spec, &failure);
    pid_t actors[ACTORS];
    network online;

    check(replay);
    if (target == MAP_FAILED) {
        perror("dqn: mmap");
        return EXIT_FAILURE;
    }
    randomise(&online);
    *target = online;
    for (int i = 0; i < ACTORS; i++)
        actors[i] = start_actor(replay, target, i);
    check(rf_replay_wait(replay, CAPACITY / 2, 60, &failure) == RF_OK);

    for (int update = 0; update <= UPDATES; update++) {
        if (update % (UPDATES / REPORTS) == 0)
            printf("update %5d: %7llu steps played, %3d%% caught\n", update,
                   (unsigned long long)rf_replay_pushed(replay), percent_caught(&online));
        if (update % TARGET_PERIOD == 0)
            *target = online;
        learn(replay, &online, target, 0.4 + 0.6 * update / (UPDATES + 1));
    }

    /* Even in the middle of a push, this harms nothing. */
    for (int i = 0; i < ACTORS; i++) {
        kill(actors[i], SIGKILL);
        waitpid(actors[i], NULL, 0);
    }
    rf_replay_close(replay);
    return EXIT_SUCCESS;
}
