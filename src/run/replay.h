/*
 * replay.h
 *	  Tries a job's dead letters again.
 */
#ifndef KS_RUN_REPLAY_H
#define KS_RUN_REPLAY_H

#include "store/jobs.h"

extern int64 replay_dead_letters(const Job *job);

#endif
