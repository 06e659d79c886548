/* A fork while another thread lists the loader's objects. */
#include "support/unit.h"

#include <pthread.h>
#include <semaphore.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/loader.h"
#include "unwind/objects.h"

static sem_t entered;

static int linger(struct dl_phdr_info *info, size_t size, void *to_post)
{
    (void)info;
    (void)size;
    if (to_post != NULL) {
        sem_post(to_post);
        usleep(100000);
    }
    return 1;
}

static void *list_slowly(void *unused)
{
    prof_loader_each(linger, &entered);
    return unused;
}

static uint32_t register_slowly(const prof_object_identity *identity, const char *path)
{
    (void)path;
    return (uint32_t)linger(NULL, 0, identity->is_main ? &entered : NULL);
}

/* As where libc lacks _dl_find_object. */
static void *describe_objects_slowly(void *unused)
{
    prof_objects_init(register_slowly, false);
    return unused;
}

static void fork_during(void *(*listing)(void *))
{
    pthread_t thread;
    int status;

    sem_init(&entered, 0, 0);
    assert_int_equal(pthread_create(&thread, NULL, listing, NULL), 0);
    sem_wait(&entered);
    pid_t child = fork();
    if (child == 0) {
        alarm(10);
        _exit(prof_loader_each(linger, NULL) == 1 ? 0 : 1);
    }
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_int_equal(status, 0);
    pthread_join(thread, NULL);
}

TEST(the_child_finds_the_loader_unlocked)
{
    fork_during(list_slowly);
}

TEST(the_same_while_the_unwinder_lists_the_objects)
{
    fork_during(describe_objects_slowly);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_child_finds_the_loader_unlocked),
        cmocka_unit_test(the_same_while_the_unwinder_lists_the_objects),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
