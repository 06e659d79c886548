/* A fork while another thread lists the loader's objects. */
#include "support/unit.h"

#include <pthread.h>
#include <semaphore.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/loader.h"

static int linger(struct dl_phdr_info *info, size_t size, void *entered)
{
    (void)info;
    (void)size;
    if (entered != NULL) {
        sem_post(entered);
        usleep(100000);
    }
    return 1;
}

static void *list_slowly(void *entered)
{
    prof_loader_each(linger, entered);
    return NULL;
}

static void the_child_finds_the_loader_unlocked(void **state)
{
    pthread_t thread;
    sem_t entered;
    int status;

    (void)state;
    sem_init(&entered, 0, 0);
    assert_int_equal(pthread_create(&thread, NULL, list_slowly, &entered), 0);
    pthread_detach(thread);
    sem_wait(&entered);
    pid_t child = fork();
    if (child == 0) {
        alarm(10);
        _exit(prof_loader_each(linger, NULL) == 1 ? 0 : 1);
    }
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_int_equal(status, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(the_child_finds_the_loader_unlocked)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
