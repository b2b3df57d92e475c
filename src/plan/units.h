/*
 * units.h
 *	  Turns a survey into work units, and units into groups.
 */
#ifndef KS_PLAN_UNITS_H
#define KS_PLAN_UNITS_H

#include "plan/survey.h"
#include "util/unit.h"

/* plan.c */
extern void plan_report(const Survey *survey, int elevel);
extern Units plan_units(Survey *survey, int64 max_messages);

/* groups.c; the lists are of WorkGroup */
extern PackOptions job_pack_options(const Job *job);
extern List *pack_groups(Units units, const PackOptions *options);

#endif
