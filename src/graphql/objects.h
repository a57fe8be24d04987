/* The tags by which a mutation purges only the queries that it may have changed. They are written
 * in the form of Corral-Tags. Any thread may call these; those that take a body may take long.
 *
 *   graphql:Type:id   the response holds this object
 *   graphql:Type      it holds some object of this type
 *   graphql:Type:     it holds one whose id is not among its tags
 *   graphql:-gap      it has a null or an empty list, which a new object might fill
 *   graphql:-any      it holds something unnamed, so any mutation may change it */
#pragma once

#include "base/buffer.h"
#include "base/clock.h"

/* The tags of a query's response. Its objects are remembered as known from `now`. */
void objects_tag_query(Buffer *tags, Text body, Time now);
/* Remembers the objects of a response that another instance has tagged, from its hidden fields. */
void objects_learn(Text block, Time now);
/* The tags to purge for the response to a mutation that was sent at `began`. False if it does not
 * say what has changed. */
bool objects_tag_mutation(Buffer *tags, Text body, Time began);
/* Adds those of `from` that are such tags, or graphql:-any if there are none. */
void objects_copy_tags(Buffer *tags, Text from);
