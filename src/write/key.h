/*
 * key.h
 *	  The unique index by which messages find their rows.
 */
#ifndef KS_WRITE_KEY_H
#define KS_WRITE_KEY_H

#include "fmgr.h"
#include "utils/rel.h"
#include "utils/sortsupport.h"

#include "util/digest.h"

typedef struct KeyPart
{
	int column; /* of the target */
	Oid equal;	/* the index's operator, which need not be on search_path */
	Oid collation;
	SortSupportData order;
	FmgrInfo *hash; /* NULL if a value's bytes will do */
	int16 typlen;
	bool typbyval;
} KeyPart;

/* A row's key is an array with a datum for each part, none of them null. */
typedef struct RowKey
{
	Oid index;
	Digest seed; /* of the table and the parts */
	int count;
	KeyPart parts[FLEXIBLE_ARRAY_MEMBER]; /* in the index's order */
} RowKey;

extern RowKey *key_find(Relation table, const int *column_of, const Bitmapset *wanted,
						const char *name);
extern void key_of_tuple(const RowKey *key, HeapTuple tuple, TupleDesc desc, Datum *values);
extern Digest key_digest(const RowKey *key, const Datum *values);

/* In the order of the index, but for its DESC. */
static inline int
key_compare(RowKey *key, const Datum *a, const Datum *b)
{
	int order = 0;

	for (int i = 0; order == 0 && i < key->count; i++)
		order = ApplySortComparator(a[i], false, b[i], false, &key->parts[i].order);
	return order;
}

#endif
