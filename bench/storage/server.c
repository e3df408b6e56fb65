/*
 * server ROOT: serves a folder on loopback as a distant store would, and prints its port. Each folder of the root is
 * also a bucket. It shares the cores with what is measured, so it is one thread around epoll and sendfile.
 *
 * GET /?delay=MICROSECONDS sets how long each later request waits. It answers with the counts since the last such.
 */
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <signal.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/sendfile.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/number.h"
#include "bucket.h"

enum { MOST_EVENTS = 256 };

typedef struct connection {
    int socket;
    enum { READING, WAITING, SENDING } state;
    struct connection *next; /* of those that wait */
    uint64_t due;

    char *text; /* the answer's head, with its body unless that is a file */
    size_t text_size, text_sent;
    int file;
    off_t at, end;

    size_t request_size;
    char request[8192];
} connection;

static struct {
    uint64_t requests, bytes, connections, most_at_once;
} counts;

/* All wait equally long, so the first to come is the first that is due. */
static connection *waiting, **waiting_end = &waiting;
static uint64_t waiting_count, delay;

static void end_answer(connection *c)
{
    if (c->file >= 0)
        close(c->file);
    free(c->text);
    c->file = -1;
    c->text = NULL;
    c->text_sent = 0;
    c->request_size = 0;
    c->state = READING;
}

static void hang_up(connection *c)
{
    end_answer(c);
    close(c->socket);
    free(c);
}

static void answer_with_text(connection *c, int status, const char *body)
{
    const int size = asprintf(&c->text, "HTTP/1.1 %d -\r\nContent-Length: %zu\r\n\r\n%s", status, strlen(body), body);

    if (size < 0)
        abort();
    c->text_size = (size_t)size;
}

static void answer_with_file(connection *c, const char *path, const char *headers)
{
    const char *range = strcasestr(headers, "\nRange: bytes=");
    char extent[96] = "";
    struct stat status;

    c->at = c->end = 0;
    c->file = strstr(path, "..") ? -1 : open(path, O_RDONLY | O_CLOEXEC);
    if (c->file < 0 || fstat(c->file, &status) != 0 || !S_ISREG(status.st_mode)) {
        answer_with_text(c, 404, "<Error><Code>NoSuchKey</Code></Error>");
        return;
    }
    if (range) {
        char *dash;
        const off_t first = strtoll(strchr(range, '=') + 1, &dash, 10);

        if (first < 0 || first >= status.st_size) {
            answer_with_text(c, 416, "");
            return;
        }
        c->at = first;
        c->end = status.st_size;
        if (dash[1] != '\r')
            c->end = (off_t)min_u64(strtoull(dash + 1, NULL, 10) + 1, (uint64_t)status.st_size);
        snprintf(extent, sizeof extent, "Content-Range: bytes %jd-%jd/%jd\r\n", (intmax_t)c->at, (intmax_t)c->end - 1,
                 (intmax_t)status.st_size);
    } else {
        c->end = status.st_size;
    }

    const int size = asprintf(&c->text, "HTTP/1.1 %d -\r\nContent-Length: %jd\r\nETag: \"%" PRIx64 "\"\r\n%s\r\n",
                              range ? 206 : 200, (intmax_t)(c->end - c->at), tag_of(&status), extent);
    if (size < 0)
        abort();
    c->text_size = (size_t)size;
}

static void answer_with_counts(connection *c)
{
    char body[256];

    snprintf(body, sizeof body,
             "{\"requests\":%" PRIu64 ",\"bytes\":%" PRIu64 ",\"connections\":%" PRIu64 ",\"most_at_once\":%" PRIu64
             "}",
             counts.requests, counts.bytes, counts.connections, counts.most_at_once);
    memset(&counts, 0, sizeof counts);
    answer_with_text(c, 200, body);
}

static void answer(connection *c)
{
    char *headers = c->request + strlen("GET /");
    char *query = strsep(&headers, " ");
    char *path = strsep(&query, "?");

    unescape(path);
    if (!headers) {
        answer_with_text(c, 400, "");
    } else if (query && strstr(query, "list-type=2")) {
        char *page = list_bucket(path, query);

        answer_with_text(c, 200, page);
        free(page);
    } else {
        answer_with_file(c, path, headers);
    }
}

static bool send_text(connection *c)
{
    const int more = c->file >= 0 && c->at < c->end ? MSG_MORE : 0;

    while (c->text_sent < c->text_size) {
        const ssize_t sent = send(c->socket, c->text + c->text_sent, c->text_size - c->text_sent, more);

        if (sent < 0)
            return false;
        c->text_sent += (size_t)sent;
        counts.bytes += (uint64_t)sent;
    }
    return true;
}

static bool send_file(connection *c)
{
    while (c->file >= 0 && c->at < c->end) {
        const ssize_t sent = sendfile(c->socket, c->file, &c->at, (size_t)(c->end - c->at));

        if (sent == 0)
            errno = EIO;
        if (sent <= 0)
            return false;
        counts.bytes += (uint64_t)sent;
    }
    return true;
}

static void send_answer(connection *c)
{
    c->state = SENDING;
    if (send_text(c) && send_file(c))
        end_answer(c);
    else if (errno != EAGAIN)
        hang_up(c);
}

static void take_request(connection *c)
{
    static const char control[] = "GET /?delay=";

    if (strncmp(c->request, control, strlen(control)) == 0) {
        delay = strtoull(c->request + strlen(control), NULL, 10) * MICROSECOND;
        answer_with_counts(c);
        send(c->socket, c->text, c->text_size, 0);
        end_answer(c);
        return;
    }
    c->state = WAITING;
    c->due = clock_now() + delay;
    c->next = NULL;
    *waiting_end = c;
    waiting_end = &c->next;
    counts.requests++;
    counts.most_at_once = max_u64(counts.most_at_once, ++waiting_count);
}

static void read_request(connection *c)
{
    const ssize_t size = recv(c->socket, c->request + c->request_size, sizeof c->request - 1 - c->request_size, 0);

    if (size < 0 && errno == EAGAIN)
        return;
    if (size <= 0) {
        hang_up(c);
        return;
    }
    c->request_size += (size_t)size;
    c->request[c->request_size] = '\0';
    if (!strstr(c->request, "\r\n\r\n"))
        return;
    if (strncmp(c->request, "GET /", strlen("GET /")) == 0)
        take_request(c);
    else
        hang_up(c);
}

static void accept_all(int listener, int events)
{
    for (int socket; (socket = accept4(listener, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC)) >= 0;) {
        connection *c = calloc(1, sizeof *c);
        struct epoll_event wanted = {.events = EPOLLIN | EPOLLOUT | EPOLLET, .data.ptr = c};

        if (!c || epoll_ctl(events, EPOLL_CTL_ADD, socket, &wanted) != 0)
            abort();
        c->socket = socket;
        c->file = -1;
        counts.connections++; /* NOLINT(clang-analyzer-unix.Malloc): epoll has the pointer */
    }
}

/* Returns the milliseconds until the next is due, or -1 if none waits. */
static int answer_those_due(void)
{
    while (waiting) {
        connection *c = waiting;
        const uint64_t now = clock_now();

        if (c->due > now)
            return (int)divide_up(c->due - now, MILLISECOND);
        waiting = c->next;
        if (!waiting)
            waiting_end = &waiting;
        waiting_count--;
        answer(c);
        send_answer(c);
    }
    return -1;
}

static void serve(int listener, int events)
{
    struct epoll_event ready[MOST_EVENTS];

    for (;;) {
        const int count = epoll_wait(events, ready, MOST_EVENTS, answer_those_due());

        for (int i = 0; i < count; i++) {
            connection *c = ready[i].data.ptr;

            if (!c)
                accept_all(listener, events);
            else if (c->state == SENDING)
                send_answer(c);
            else if (c->state == READING && ready[i].events != EPOLLOUT)
                read_request(c);
        }
    }
}

static int listen_on_loopback(void)
{
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    socklen_t size = sizeof address;
    const int listener = socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    const int on = 1;

    if (listener < 0 || setsockopt(listener, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on) != 0 ||
        bind(listener, (struct sockaddr *)&address, size) != 0 || listen(listener, SOMAXCONN) != 0 ||
        getsockname(listener, (struct sockaddr *)&address, &size) != 0)
        return -1;
    printf("%d\n", ntohs(address.sin_port));
    fflush(stdout);
    return listener;
}

int main(int argc, char **argv)
{
    struct rlimit descriptors;

    if (argc != 2 || chdir(argv[1]) != 0) {
        fputs("usage: server FOLDER\n", stderr);
        return 2;
    }
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    signal(SIGPIPE, SIG_IGN);
    if (getrlimit(RLIMIT_NOFILE, &descriptors) == 0) {
        descriptors.rlim_cur = descriptors.rlim_max;
        setrlimit(RLIMIT_NOFILE, &descriptors);
    }

    const int listener = listen_on_loopback();
    const int events = epoll_create1(EPOLL_CLOEXEC);
    if (listener < 0 || epoll_ctl(events, EPOLL_CTL_ADD, listener, &(struct epoll_event){.events = EPOLLIN}) != 0) {
        perror("server");
        return 1;
    }
    serve(listener, events);
}
