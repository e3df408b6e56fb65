/* Pipes and sockets, with blocking calls. Each worker has a stream of its own, and they take the messages in turn. */
#include <errno.h>
#include <fcntl.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "../rig/child.h"
#include "../rig/synthetic.h"
#include "../rig/timing.h"
#include "channel.h"
#include "cli/common/console.h"

enum { ORDER_ROUND, ORDER_STOP };
enum { PIPE_BYTES = 1 << 20 }; /* the most that Linux allows a user by default */

typedef struct {
    int in, out;
} end;

typedef struct {
    end end;
    pid_t worker;
    unsigned char *buffer;
    uint64_t index; /* of the message that is arriving */
    size_t arrived;
} stream;

typedef struct {
    channel base;
    stream streams[MOST_STREAMS];
} bundle;

static ssize_t checked(ssize_t result, const char *call)
{
    if (result < 0)
        fail("%s: %s", call, strerror(errno));
    return result;
}

static void connect_by_tcp(int sockets[2])
{
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    socklen_t size = sizeof address;
    const int listener = (int)checked(socket(AF_INET, SOCK_STREAM, 0), "socket"), on = 1;

    checked(bind(listener, (struct sockaddr *)&address, size), "bind to 127.0.0.1");
    checked(getsockname(listener, (struct sockaddr *)&address, &size), "getsockname");
    checked(listen(listener, 1), "listen");
    sockets[0] = (int)checked(socket(AF_INET, SOCK_STREAM, 0), "socket");
    checked(connect(sockets[0], (struct sockaddr *)&address, size), "connect to 127.0.0.1");
    sockets[1] = (int)checked(accept(listener, NULL, NULL), "accept");
    close(listener);
    for (int i = 0; i < 2; i++)
        checked(setsockopt(sockets[i], IPPROTO_TCP, TCP_NODELAY, &on, sizeof on), "setsockopt");
}

static void connect_ends(transport via, end *caller, end *worker)
{
    int up[2], down[2];

    if (via == VIA_PIPE) {
        checked(pipe(up), "pipe");
        checked(pipe(down), "pipe");
        fcntl(up[0], F_SETPIPE_SZ, PIPE_BYTES); /* refused, it stays as it was */
        *caller = (end){up[0], down[1]};
        *worker = (end){down[0], up[1]};
        return;
    }
    if (via == VIA_UNIX)
        checked(socketpair(AF_UNIX, SOCK_STREAM, 0, up), "socketpair");
    else
        connect_by_tcp(up);
    *caller = (end){up[0], up[0]};
    *worker = (end){up[1], up[1]};
}

static void close_end(end e)
{
    close(e.in);
    if (e.out != e.in)
        close(e.out);
}

static void send_all(end e, const unsigned char *data, size_t size)
{
    for (size_t sent = 0; sent < size;)
        sent += (size_t)checked(write(e.out, data + sent, size - sent), "write");
}

noreturn static void serve(const channel *c, end e, uint64_t first, unsigned char *buffer)
{
    unsigned char order;

    for (uint64_t round = 1; read(e.in, &order, 1) == 1 && order == ORDER_ROUND; round++) {
        for (uint64_t index = first; index < c->spec.count; index += (uint64_t)c->spec.workers) {
            message_write(c, round, index, buffer);
            send_all(e, buffer, message_size(c, index));
        }
    }
    *c->heard = now();
    _exit(EXIT_SUCCESS);
}

static size_t buffer_size(const channel *c)
{
    return c->spec.leader_bytes > c->spec.bytes ? c->spec.leader_bytes : c->spec.bytes;
}

static channel *open_streams(const channel *base)
{
    bundle *b = allocated(malloc(sizeof *b));

    *b = (bundle){.base = *base};
    for (int i = 0; i < base->spec.workers; i++) {
        stream *s = &b->streams[i];
        end far;

        connect_ends(base->spec.via, &s->end, &far);
        s->buffer = allocated(malloc(buffer_size(base)));
        if ((s->worker = child_start()) == 0)
            serve(base, far, (uint64_t)i, s->buffer);
        close_end(far);
    }
    return &b->base;
}

static void ask(channel *c)
{
    for (int i = 0; i < c->spec.workers; i++) {
        stream *s = &((bundle *)c)->streams[i];

        s->index = (uint64_t)i;
        send_all(s->end, &(unsigned char){ORDER_ROUND}, 1);
    }
}

/* The second stream goes first, since it is the one that carries a small message past a large one. */
static stream *next_to_read(bundle *b)
{
    stream *s = b->streams;
    struct pollfd watched[MOST_STREAMS] = {{.fd = s[0].end.in, .events = POLLIN},
                                           {.fd = s[1].end.in, .events = POLLIN}};

    if (b->base.spec.workers == 1)
        return s;
    checked(poll(watched, MOST_STREAMS, -1), "poll");
    return &s[watched[1].revents != 0];
}

static uint64_t receive(channel *c)
{
    for (;;) {
        stream *s = next_to_read((bundle *)c);
        const uint64_t index = s->index;
        const size_t size = message_size(c, index);
        const size_t got = (size_t)checked(read(s->end.in, s->buffer + s->arrived, size - s->arrived), "read");

        if (!got)
            fail("a worker died; is there enough memory?");
        if ((s->arrived += got) < size)
            continue;
        message_read(c, index, s->buffer);
        s->arrived = 0;
        s->index += (uint64_t)c->spec.workers;
        return index;
    }
}

/* The order waits its turn in the stream, and the worker gets to it only if what it sends first is read. */
static void stop_in_turn(const channel *c, const stream *s)
{
    send_all(s->end, &(unsigned char){ORDER_STOP}, 1);
    while (checked(read(s->end.in, s->buffer, buffer_size(c)), "read") > 0)
        continue;
    waitpid(s->worker, NULL, 0);
}

static void close_streams(channel *c)
{
    for (int i = 0; i < c->spec.workers; i++) {
        const stream *s = &((bundle *)c)->streams[i];

        if (c->spec.count == ENDLESS)
            child_kill(s->worker);
        else
            stop_in_turn(c, s);
        close_end(s->end);
        free(s->buffer);
    }
}

const channel_style stream_channel = {open_streams, ask, receive, NULL, close_streams};
