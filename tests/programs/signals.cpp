// A NIF that sends signals to its own thread, and counts those that arrive.
#include <erl_nif.h>
#include <pthread.h>
#include <signal.h>

static volatile long sent, received;

static void on_signal(int) {
    received = received + 1;
}

static ERL_NIF_TERM raise_some(ErlNifEnv *env, int, const ERL_NIF_TERM[]) {
    sigset_t wanted, old;
    sigemptyset(&wanted);
    sigaddset(&wanted, SIGRTMIN);
    signal(SIGRTMIN, on_signal);
    pthread_sigmask(SIG_UNBLOCK, &wanted, &old);
    for (int i = 0; i < 100; i++) sent = sent + (raise(SIGRTMIN) == 0);
    pthread_sigmask(SIG_SETMASK, &old, nullptr);
    enif_consume_timeslice(env, 100);
    return enif_make_int(env, 0);
}

static ERL_NIF_TERM counts(ErlNifEnv *env, int, const ERL_NIF_TERM[]) {
    return enif_make_list2(env, enif_make_long(env, sent), enif_make_long(env, received));
}

static ErlNifFunc functions[] = {
    {"raise_some", 0, raise_some, 0},
    {"counts", 0, counts, 0},
};

ERL_NIF_INIT(signals, functions, nullptr, nullptr, nullptr, nullptr)
