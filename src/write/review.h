/*
 * review.h
 *	  Warns of what is wrong with a job's options for its table, when they are set.
 */
#ifndef KS_WRITE_REVIEW_H
#define KS_WRITE_REVIEW_H

#include "store/options.h"

extern void review_options(const Options *options, const Options *changed);

#endif
