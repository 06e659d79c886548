/* nginx's own shared zones, for /memory/statistics. */

#include "ngx_http_profiler.h"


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
