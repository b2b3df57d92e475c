/*
 * cap.h
 *	  Shares a plan's max_messages among its partitions.
 */
#ifndef KS_CORE_CAP_H
#define KS_CORE_CAP_H

#include <stdint.h>

typedef struct CapShare
{
	int64_t backlog;	 /* offsets that the partition could use */
	int64_t last_served; /* when it last made progress; INT64_MIN for never */
	int64_t allowed;	 /* the answer */
} CapShare;

extern void cap_share(CapShare *shares, int count, int64_t cap);

#endif
