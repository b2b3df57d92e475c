/*
 * decide.h
 *	  Where the plan for one partition starts, and why.
 */
#ifndef KS_CORE_DECIDE_H
#define KS_CORE_DECIDE_H

#include "core/watermark.h"

typedef enum BootstrapPolicy
{
	BOOTSTRAP_EARLIEST,
	BOOTSTRAP_LATEST,
	BOOTSTRAP_LOOKBACK,
	BOOTSTRAP_SKIP
} BootstrapPolicy;

typedef enum OutOfRangePolicy
{
	OUT_OF_RANGE_HOLD,
	OUT_OF_RANGE_SKIP,
	OUT_OF_RANGE_ERROR,
	OUT_OF_RANGE_NEAREST,
	OUT_OF_RANGE_EARLIEST,
	OUT_OF_RANGE_LATEST
} OutOfRangePolicy;

typedef struct PartitionPolicy
{
	BootstrapPolicy bootstrap;
	int64_t lookback;
	OutOfRangePolicy on_out_of_range;
	bool move_to_latest;
	bool paused; /* or turned down by the qualifier */
} PartitionPolicy;

typedef struct PartitionFacts
{
	Watermark watermark;
	bool listed;	 /* the job selects the topic */
	bool available;	 /* "log" is known */
	bool replaced;	 /* the topic or the cluster is not the watermark's */
	OffsetRange log; /* the earliest and the latest offset */
	int64_t stop;	 /* no unit goes past it; INT64_MAX for no limit */
} PartitionFacts;

typedef enum Reason
{
	REASON_RESUME,
	REASON_BOOTSTRAP,
	REASON_MOVE_TO_LATEST,
	REASON_OUT_OF_RANGE,
	REASON_SKIPPED,
	REASON_UNAVAILABLE,
	REASON_UNLISTED,
	REASON_REPLACED
} Reason;

/*
 * There is one unit for each range of "work".  Without any there is one empty
 * unit at "start", unless that is NO_OFFSET: then the partition has no unit.
 */
typedef struct Decision
{
	Reason reason;
	bool held;		  /* something is wrong, and the position stays where it is */
	int64_t previous; /* the position; for a rewind, the end of what is done */
	int64_t start;
	RangeSet work;
} Decision;

extern const char *reason_name(Reason reason);
extern bool watermark_in_range(const Watermark *watermark, OffsetRange log);
extern int64_t nearest_offset(int64_t offset, OffsetRange log);
extern Decision decide(const PartitionFacts *facts, const PartitionPolicy *policy);

#endif
