#include "pool/death.h"

#include <signal.h>
#include <stdio.h>
#include <sys/wait.h>

bool rfi_death_is_kill(int wait_status)
{
    return WIFSIGNALED(wait_status) && (WTERMSIG(wait_status) == SIGKILL || WTERMSIG(wait_status) == SIGTERM);
}

bool rfi_tries_count(tries *t, int wait_status, uint64_t sample, bool not_its_fault)
{
    t->deaths++;
    if (!not_its_fault) {
        if (sample != t->sample)
            *t = (tries){.sample = sample, .deaths = t->deaths};
        ++*(rfi_death_is_kill(wait_status) ? &t->kills : &t->crashes);
    }
    return t->crashes < MOST_CRASHES && t->kills < MOST_KILLS && t->deaths < MOST_DEATHS;
}

static const char *signal_name(int number)
{
    static const char *const names[] = {
        [SIGABRT] = "SIGABRT", [SIGALRM] = "SIGALRM", [SIGBUS] = "SIGBUS",   [SIGFPE] = "SIGFPE",
        [SIGHUP] = "SIGHUP",   [SIGILL] = "SIGILL",   [SIGKILL] = "SIGKILL", [SIGPIPE] = "SIGPIPE",
        [SIGQUIT] = "SIGQUIT", [SIGSEGV] = "SIGSEGV", [SIGSYS] = "SIGSYS",   [SIGTERM] = "SIGTERM",
        [SIGTRAP] = "SIGTRAP", [SIGUSR1] = "SIGUSR1", [SIGUSR2] = "SIGUSR2", [SIGXCPU] = "SIGXCPU",
        [SIGXFSZ] = "SIGXFSZ"};

    return (size_t)number < COUNT_OF(names) && names[number] ? names[number] : "a signal";
}

death_text rfi_death_text(int wait_status)
{
    death_text death;

    if (WIFSIGNALED(wait_status))
        snprintf(death.text, sizeof death.text, "was killed by %s (signal %d%s)", signal_name(WTERMSIG(wait_status)),
                 WTERMSIG(wait_status),
                 WTERMSIG(wait_status) == SIGKILL ? ", which the kernel also sends when memory runs out" : "");
    else
        snprintf(death.text, sizeof death.text, "exited with status %d", WEXITSTATUS(wait_status));
    return death;
}
