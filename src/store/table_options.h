/*
 * table_options.h
 *	  The options of a foreign table.
 */
#ifndef KS_STORE_TABLE_OPTIONS_H
#define KS_STORE_TABLE_OPTIONS_H

#include "store/options.h"

typedef struct TableOptions
{
	const char *topic; /* NULL if it is not given */
	bool skips;		   /* on_bad_message is skip */
	Options decoding;  /* as a job would have them */
} TableOptions;

extern TableOptions table_options_read(List *definitions);

#endif
