/*
 * bulk.h
 *	  Writes to a plain table many rows at a time, as COPY does.
 */
#ifndef KS_WRITE_BULK_H
#define KS_WRITE_BULK_H

#include "write/writer.h"

extern Writer *bulk_writer(const Target *target);

#endif
