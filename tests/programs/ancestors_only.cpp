// Preloaded, it stands in for Yama's ptrace_scope 1, which not every kernel has: the program may
// trace a VM, and its helper process only the program. The guests check the real one.
#include <errno.h>
#include <sys/syscall.h>
#include <unistd.h>

static const long program = getpid();
static const long SEIZE = 0x4206;

static bool is_refused(int tid) {
    if (getpid() == program || syscall(SYS_tgkill, program, tid, 0) == 0) return false;
    errno = EPERM;
    return true;
}

extern "C" long ptrace(int request, int tid, void *address, void *data) {
    if (request == SEIZE && is_refused(tid)) return -1;
    return syscall(SYS_ptrace, request, tid, address, data);
}

extern "C" long process_vm_readv(int pid, void *to, long tos, void *from, long froms, long flags) {
    return is_refused(pid) ? -1 : syscall(SYS_process_vm_readv, pid, to, tos, from, froms, flags);
}
