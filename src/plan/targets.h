/*
 * targets.h
 *	  What may have happened to a topic's target since it was loaded.
 */
#ifndef KS_PLAN_TARGETS_H
#define KS_PLAN_TARGETS_H

#include "plan/survey.h"

extern Oid topic_target(const Options *options, const char *topic);
extern ErrorData *topic_target_missing(const Job *job, const SurveyTopic *topic);
extern void survey_hold_emptied(Survey *survey);

#endif
