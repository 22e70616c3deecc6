// NIFs that never return. The tests find lines by comment.
#include <erl_nif.h>
#include <sys/epoll.h>
#include <unistd.h>

static volatile unsigned long sink;

extern "C" {

__attribute__((noipa)) static void spin_forever() {
    for (;;) sink = sink + 1; // spin_forever
}

// A pause would end this system call, and so the NIF.
__attribute__((noipa)) static void wait_forever() {
    epoll_event event;
    epoll_wait(epoll_create1(0), &event, 1, -1);
    sink = sink + 1;
}

__attribute__((noipa)) static void write_to(volatile int *place) {
    *place = 1; // write_to
}

static ERL_NIF_TERM spin(ErlNifEnv *env, int, const ERL_NIF_TERM[]) {
    spin_forever();
    return enif_make_int(env, 0);
}

static ERL_NIF_TERM block(ErlNifEnv *env, int, const ERL_NIF_TERM[]) {
    wait_forever();
    return enif_make_int(env, 0);
}

static ERL_NIF_TERM crash(ErlNifEnv *env, int, const ERL_NIF_TERM[]) {
    write_to(nullptr);
    return enif_make_int(env, 0);
}

}

static ErlNifFunc functions[] = {
    {"spin", 0, spin, 0},
    {"block", 0, block, 0},
    {"dirty_spin", 0, spin, ERL_NIF_DIRTY_JOB_CPU_BOUND},
    {"dirty_block", 0, block, ERL_NIF_DIRTY_JOB_IO_BOUND},
    {"crash", 0, crash, 0},
};

ERL_NIF_INIT(stuck, functions, nullptr, nullptr, nullptr, nullptr)
