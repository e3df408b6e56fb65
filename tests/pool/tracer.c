#include "pool/tracer.h"

#include <signal.h>
#include <sys/ptrace.h>
#include <sys/user.h>
#include <sys/wait.h>

static void await_trap(pid_t pid)
{
    int status;

    require(waitpid(pid, &status, __WALL) == pid && WIFSTOPPED(status) && WSTOPSIG(status) == SIGTRAP);
}

void tracer_seize(pid_t pid)
{
    require(ptrace(PTRACE_SEIZE, pid, NULL, NULL) == 0 && ptrace(PTRACE_INTERRUPT, pid, NULL, NULL) == 0);
    await_trap(pid);
}

void tracer_step(pid_t pid)
{
    require(ptrace(PTRACE_SINGLESTEP, pid, NULL, NULL) == 0);
    await_trap(pid);
}

void tracer_release(pid_t pid)
{
    require(ptrace(PTRACE_DETACH, pid, NULL, NULL) == 0);
}

void tracer_kill(pid_t pid)
{
    require(kill(pid, SIGKILL) == 0 && waitpid(pid, NULL, __WALL) == pid);
}

#if defined(__x86_64__)

enum { BREAKPOINT = 0xCC };

extern const char __executable_start[], etext[];

static struct user_regs_struct registers_of(pid_t pid)
{
    struct user_regs_struct registers;

    require(ptrace(PTRACE_GETREGS, pid, NULL, &registers) == 0);
    return registers;
}

/* Only this program's own code: the clock's takes another path when it is stepped through. */
uintptr_t tracer_landmark(pid_t pid)
{
    const uintptr_t next = registers_of(pid).rip;

    return next >= (uintptr_t)__executable_start && next < (uintptr_t)etext ? next : 0;
}

static unsigned char swap_byte(pid_t pid, uintptr_t address, unsigned char byte)
{
    const long old = ptrace(PTRACE_PEEKTEXT, pid, address, NULL);

    require(ptrace(PTRACE_POKETEXT, pid, address, (old & ~0xFFL) | byte) == 0);
    return (unsigned char)old;
}

static bool run_to_next_visit(pid_t pid, uintptr_t landmark)
{
    const unsigned char code = swap_byte(pid, landmark, BREAKPOINT);

    require(ptrace(PTRACE_CONT, pid, NULL, NULL) == 0);
    await_trap(pid);
    swap_byte(pid, landmark, code);

    struct user_regs_struct registers = registers_of(pid);
    registers.rip--;
    require(ptrace(PTRACE_SETREGS, pid, NULL, &registers) == 0);
    return registers.rip == landmark;
}

bool tracer_run_to(pid_t pid, uintptr_t landmark, size_t visit, uintptr_t fence)
{
    const unsigned char code = swap_byte(pid, fence, BREAKPOINT);
    bool reached = run_to_next_visit(pid, landmark);

    while (reached && --visit) {
        tracer_step(pid);
        reached = run_to_next_visit(pid, landmark);
    }
    swap_byte(pid, fence, code);
    return reached;
}

#else

/* With no landmarks, every instruction is reached by stepping. */
uintptr_t tracer_landmark(pid_t pid)
{
    (void)pid;
    return 0;
}

bool tracer_run_to(pid_t pid, uintptr_t landmark, size_t visit, uintptr_t fence)
{
    (void)pid, (void)landmark, (void)visit, (void)fence;
    return false;
}

#endif
