// NIFs that burn CPU. The tests build them without frame pointers, and find lines by comment.
#include <erl_nif.h>
#include <pthread.h>
#include <signal.h>
#include <time.h>

static volatile unsigned long sink;

namespace kitchen {

static inline __attribute__((always_inline)) unsigned long stir(unsigned long value) {
    for (int i = 0; i < 100000; i++) value = value * 6364136223846793005UL + (value >> 7); // stir
    return value;
}

__attribute__((noipa)) unsigned long cook(unsigned long value) {
    // Takes over the registers in which the JIT keeps the process and its stack.
#ifdef __aarch64__
    asm volatile("mov x20, xzr; mov x21, xzr" ::: "x20", "x21");
#else
    asm volatile("xor %%ebp, %%ebp; xor %%r13d, %%r13d" ::: "rbp", "r13");
#endif
    return stir(value) + 1; // cook
}

}

extern "C" {

__attribute__((noipa)) static void serve() {
    sink = kitchen::cook(sink); // serve
}

static ERL_NIF_TERM burn(ErlNifEnv *env, int, const ERL_NIF_TERM[]) {
    serve();
    enif_consume_timeslice(env, 10);
    return enif_make_int(env, 0);
}

static ERL_NIF_TERM dirty(ErlNifEnv *env, int, const ERL_NIF_TERM[]) {
    for (int i = 0; i < 20; i++) serve();
    return enif_make_int(env, 0);
}

__attribute__((noipa)) static void descend(int depth) {
    depth == 0 ? serve() : descend(depth - 1);
    sink = sink + 1;
}

static ERL_NIF_TERM recurse(ErlNifEnv *env, int, const ERL_NIF_TERM[]) {
    descend(500);
    enif_consume_timeslice(env, 10);
    return enif_make_int(env, 0);
}

static void *own_thread(void *) {
    pthread_setname_np(pthread_self(), "own_thread");
    for (int i = 0; i < 200; i++) serve();
    return nullptr;
}

static ERL_NIF_TERM in_thread(ErlNifEnv *env, int, const ERL_NIF_TERM[]) {
    pthread_t thread;
    pthread_create(&thread, nullptr, own_thread, nullptr);
    pthread_join(thread, nullptr);
    return enif_make_int(env, 0);
}

static long cpu_milliseconds() {
    timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

// Uses so many milliseconds of CPU time, and does not yield.
static ERL_NIF_TERM hold(ErlNifEnv *env, int, const ERL_NIF_TERM arguments[]) {
    long milliseconds = 0;
    enif_get_long(env, arguments[0], &milliseconds);
    for (long end = cpu_milliseconds() + milliseconds; cpu_milliseconds() <= end;) serve();
    return enif_make_int(env, 0);
}

static ERL_NIF_TERM nap(ErlNifEnv *env, int, const ERL_NIF_TERM arguments[]) {
    long milliseconds = 0;
    enif_get_long(env, arguments[0], &milliseconds);
    timespec time = {0, milliseconds * 1000000};
    nanosleep(&time, nullptr);
    return enif_make_int(env, 0);
}

static void on_signal(int) {
    serve();
    sink = sink + 1;
}

static ERL_NIF_TERM in_handler(ErlNifEnv *env, int, const ERL_NIF_TERM[]) {
    sigset_t wanted, old;
    sigemptyset(&wanted);
    sigaddset(&wanted, SIGURG);
    signal(SIGURG, on_signal);
    pthread_sigmask(SIG_UNBLOCK, &wanted, &old);
    raise(SIGURG);
    pthread_sigmask(SIG_SETMASK, &old, nullptr);
    enif_consume_timeslice(env, 10);
    return enif_make_int(env, 0);
}

}

static ErlNifFunc functions[] = {
    {"burn", 0, burn, 0},
    {"dirty", 0, dirty, ERL_NIF_DIRTY_JOB_CPU_BOUND},
    {"hold", 1, hold, 0},
    {"dirty_hold", 1, hold, ERL_NIF_DIRTY_JOB_CPU_BOUND},
    {"nap", 1, nap, 0},
    {"recurse", 0, recurse, 0},
    {"in_thread", 0, in_thread, ERL_NIF_DIRTY_JOB_IO_BOUND},
    {"in_handler", 0, in_handler, 0},
};

ERL_NIF_INIT(native, functions, nullptr, nullptr, nullptr, nullptr)
