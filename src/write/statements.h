/*
 * statements.h
 *	  Writes to any table with INSERT and DELETE.
 */
#ifndef KS_WRITE_STATEMENTS_H
#define KS_WRITE_STATEMENTS_H

#include "write/writer.h"

extern Writer *statement_writer(const Target *target);

#endif
