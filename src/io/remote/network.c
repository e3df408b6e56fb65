#include "io/remote/network.h"

#if RF_WITH_CURL

#include <sys/eventfd.h>

#include "base/clock.h"
#include "base/descriptor.h"
#include "base/error.h"
#include "base/number.h"

#define LONGEST_SLEEP SECOND

/* The number of CURLMOPT_QUICK_EXIT, which older headers lack. See OPTION_QUICK_EXIT in scheduler.c. */
#define MULTI_OPTION_QUICK_EXIT ((CURLMoption)21)

/* A socket that the kernel refuses to watch is silent, so its transfer stalls and is tried again. */
static int watch_socket(CURL *easy, curl_socket_t socket, int what, void *context, void *unused)
{
    const network *n = context;
    struct epoll_event wanted = {.data.fd = socket};

    (void)easy;
    (void)unused;
    if (what == CURL_POLL_REMOVE) {
        epoll_ctl(n->epoll, EPOLL_CTL_DEL, socket, NULL);
        return 0;
    }
    if (what & CURL_POLL_IN)
        wanted.events |= EPOLLIN;
    if (what & CURL_POLL_OUT)
        wanted.events |= EPOLLOUT;
    if (epoll_ctl(n->epoll, EPOLL_CTL_ADD, socket, &wanted) != 0)
        epoll_ctl(n->epoll, EPOLL_CTL_MOD, socket, &wanted);
    return 0;
}

static int set_deadline(CURLM *multi, long milliseconds, void *context)
{
    network *n = context;

    (void)multi;
    n->deadline = milliseconds < 0 ? RF_UNLIMITED : clock_now() + (uint64_t)milliseconds * MILLISECOND;
    return 0;
}

static void close_descriptors(network *n)
{
    descriptor_close(&n->epoll);
    descriptor_close(&n->wake);
}

rf_status rfi_network_open(network *n, rf_error *error)
{
    *n = (network){.deadline = RF_UNLIMITED};
    n->epoll = descriptor_lift(epoll_create1(EPOLL_CLOEXEC));
    n->wake = descriptor_lift(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK));

    struct epoll_event woken = {.events = EPOLLIN, .data.fd = n->wake};
    if (n->epoll < 0 || n->wake < 0 || epoll_ctl(n->epoll, EPOLL_CTL_ADD, n->wake, &woken) != 0) {
        close_descriptors(n);
        return rfi_error_errno(error, RF_ERR_RESOURCE, "cannot watch the network");
    }
    n->multi = rfi_curl.curl_multi_init();
    if (!n->multi) {
        close_descriptors(n);
        return rfi_error_no_memory(error);
    }
    rfi_curl.curl_multi_setopt(n->multi, CURLMOPT_SOCKETFUNCTION, watch_socket);
    rfi_curl.curl_multi_setopt(n->multi, CURLMOPT_SOCKETDATA, n);
    rfi_curl.curl_multi_setopt(n->multi, CURLMOPT_TIMERFUNCTION, set_deadline);
    rfi_curl.curl_multi_setopt(n->multi, CURLMOPT_TIMERDATA, n);
    rfi_curl.curl_multi_setopt(n->multi, MULTI_OPTION_QUICK_EXIT, 1L);
    return RF_OK;
}

void rfi_network_forget(network *n)
{
    if (n->multi)
        close_descriptors(n);
    n->multi = NULL;
}

void rfi_network_close(network *n)
{
    if (n->multi)
        rfi_curl.curl_multi_cleanup(n->multi);
    rfi_network_forget(n);
}

/* libcurl counts those in use too. The spare ones are for the host of a redirect. */
void rfi_network_keep(network *n, uint64_t connections)
{
    if (connections <= n->connections)
        return;
    n->connections = connections;
    rfi_curl.curl_multi_setopt(n->multi, CURLMOPT_MAXCONNECTS, (long)(connections + connections / 4 + 4));
}

void rfi_network_sleep(network *n, uint64_t until)
{
    const uint64_t now = clock_now();
    const uint64_t end = max_u64(min_u64(until, n->deadline), now);
    const uint64_t milliseconds = divide_up(min_u64(end - now, LONGEST_SLEEP), MILLISECOND);

    n->slept_at = now;
    n->event_count = epoll_wait(n->epoll, n->events, MOST_EVENTS, (int)milliseconds);
}

void rfi_network_wake(network *n)
{
    eventfd_write(n->wake, 1);
}

static void take_event(network *n, const struct epoll_event *event)
{
    int happened = 0;
    int running;
    eventfd_t wakes;

    if (event->data.fd == n->wake) {
        eventfd_read(n->wake, &wakes);
        return;
    }

    /* After a reset, what had come before it can still be read. So libcurl is left to find an error for itself. */
    if (event->events & (EPOLLIN | EPOLLHUP | EPOLLERR))
        happened |= CURL_CSELECT_IN;
    if (event->events & EPOLLOUT)
        happened |= CURL_CSELECT_OUT;
    rfi_curl.curl_multi_socket_action(n->multi, event->data.fd, happened, &running);
}

void rfi_network_move(network *n)
{
    int running;

    for (int i = 0; i < n->event_count; i++)
        take_event(n, &n->events[i]);
    if (n->event_count >= 0 && n->event_count < MOST_EVENTS)
        n->drained = n->slept_at;
    n->event_count = -1;

    const uint64_t now = clock_now();
    if (n->deadline > now)
        return;

    /* It is asked for the next deadline, since some versions do not tell one that has not changed. */
    rfi_curl.curl_multi_socket_action(n->multi, CURL_SOCKET_TIMEOUT, 0, &running);

    long milliseconds = -1;
    rfi_curl.curl_multi_timeout(n->multi, &milliseconds);
    set_deadline(n->multi, milliseconds, n);
}

fetch *rfi_network_ended(network *n, CURLcode *result)
{
    int left;
    char *f = NULL;
    const CURLMsg *message = rfi_curl.curl_multi_info_read(n->multi, &left);

    if (!message)
        return NULL;
    rfi_curl.curl_easy_getinfo(message->easy_handle, CURLINFO_PRIVATE, &f);
    *result = message->data.result;
    return (fetch *)f;
}

#endif
