/*
 * log_check.h
 *	  Finds the partitions whose logs have changed under their watermarks.
 */
#ifndef KS_PLAN_LOG_CHECK_H
#define KS_PLAN_LOG_CHECK_H

#include "plan/survey.h"

extern void survey_check_logs(Survey *survey, LogCheck check);

#endif
