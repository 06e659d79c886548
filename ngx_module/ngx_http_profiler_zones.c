/* nginx's own shared zones, for /memory/statistics and /diagnose. */

#include "ngx_http_profiler.h"


/* nginx counts them for each size up to half a page, in an array that follows the pool's header. */
static size_t
ngx_http_profiler_zone_failures(const ngx_shm_t *shm)
{
    ngx_slab_pool_t *pool = (ngx_slab_pool_t *) shm->addr;
    const volatile ngx_slab_stat_t *stats = pool->stats;
    ngx_uint_t i, sizes = ngx_pagesize_shift - pool->min_shift;
    size_t failures = 0;

    /* a module may have put its zone to another use */
    if (sizes > ngx_pagesize_shift ||
        (uintptr_t) stats != (uintptr_t) (pool + 1) + sizes * sizeof(ngx_slab_page_t)) {
        return 0;
    }

    for (i = 0; i < sizes; i++) {
        failures += stats[i].fails;
    }

    return failures;
}


static void
ngx_http_profiler_describe_zone(ngx_shm_t *shm, prof_zone *zone)
{
    ngx_slab_pool_t *pool = (ngx_slab_pool_t *) shm->addr;

    /* one word, read without the lock, which a frozen worker might hold */
    ngx_uint_t free_pages = *(volatile ngx_uint_t *) &pool->pfree;

    zone->name = (const char *) shm->name.data;
    zone->name_length = shm->name.len;
    zone->size = shm->size;
    zone->used = shm->size - ngx_min(free_pages, shm->size / ngx_pagesize) * ngx_pagesize;
    zone->failures = ngx_http_profiler_zone_failures(shm);
}


bool
ngx_http_profiler_zone_at(size_t index, prof_zone *zone)
{
    const volatile ngx_list_part_t *part;

    for (part = &ngx_cycle->shared_memory.part; part != NULL; part = part->next) {

        if (index < part->nelts) {
            ngx_http_profiler_describe_zone(&((ngx_shm_zone_t *) part->elts)[index].shm, zone);
            return true;
        }

        index -= part->nelts;
    }

    return false;
}
