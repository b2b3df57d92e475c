/*
 * key.c
 *	  The unique index by which messages find their rows.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/htup_details.h"
#include "access/stratnum.h"
#include "catalog/pg_am.h"
#include "utils/builtins.h"
#include "utils/datum.h"
#include "utils/lsyscache.h"
#include "utils/typcache.h"

#include "util/compat.h"
#include "write/key.h"

/* Whether ON CONFLICT can use the index, and it has the wanted columns or is the primary key. */
static bool
serves(Relation index, const int *column_of, const Bitmapset *wanted)
{
	Form_pg_index form = index->rd_index;
	Bitmapset *columns = NULL;

	if (!form->indisunique || !form->indimmediate || !form->indisvalid ||
		index->rd_rel->relam != BTREE_AM_OID || RelationGetIndexPredicate(index) != NIL)
		return false;
	for (int i = 0; i < form->indnkeyatts; i++)
	{
		if (form->indkey.values[i] <= 0 || column_of[form->indkey.values[i]] < 0)
			return false;
		columns = bms_add_member(columns, column_of[form->indkey.values[i]]);
	}
	return wanted != NULL ? bms_equal(columns, wanted) : form->indisprimary;
}

static Oid
index_operator(Relation index, int part, int16 strategy)
{
	return get_opfamily_member(index->rd_opfamily[part], index->rd_opcintype[part],
							   index->rd_opcintype[part], strategy);
}

/*
 * Values that are equal with other bytes, as in citext and numeric, need their
 * type's hash function.  That of bigint is too narrow, and it needs none.
 */
static FmgrInfo *
hash_function(Form_pg_attribute attribute, Oid equal)
{
	Oid base = getBaseType(attribute->atttypid);
	TypeCacheEntry *type =
		lookup_type_cache(base, TYPECACHE_EQ_OPR | TYPECACHE_HASH_EXTENDED_PROC_FINFO);

	if ((attribute->attbyval && base != FLOAT4OID && base != FLOAT8OID) || type->eq_opr != equal ||
		!OidIsValid(type->hash_extended_proc))
		return NULL;
	return &type->hash_extended_proc_finfo;
}

static RowKey *
key_of_index(Relation table, Relation index, const int *column_of, const char *name)
{
	int count = index->rd_index->indnkeyatts;
	RowKey *key = palloc0(offsetof(RowKey, parts) + count * sizeof(KeyPart));

	key->index = RelationGetRelid(index);
	key->seed = digest_add_text(key->seed, name);
	key->count = count;
	for (int i = 0; i < count; i++)
	{
		AttrNumber number = index->rd_index->indkey.values[i];
		Form_pg_attribute attribute = TupleDescAttr(RelationGetDescr(table), number - 1);
		KeyPart *part = &key->parts[i];

		part->column = column_of[number];
		part->equal = index_operator(index, i, BTEqualStrategyNumber);
		part->collation = index->rd_indcollation[i];
		part->order.ssup_cxt = CurrentMemoryContext;
		part->order.ssup_collation = part->collation;
		PrepareSortSupportFromOrderingOp(index_operator(index, i, BTLessStrategyNumber),
										 &part->order);
		part->hash = hash_function(attribute, part->equal);
		part->typlen = attribute->attlen;
		part->typbyval = attribute->attbyval;

		key->seed = digest_add_text(key->seed, NameStr(attribute->attname));
		key->seed = digest_add_text(key->seed, format_type_be_qualified(attribute->atttypid));
	}
	return key;
}

/*
 * The unique index on the wanted columns of the target or, for NULL, the primary
 * key.  Returns NULL if there is none.  "column_of" has the target's column for
 * each attribute number of the table, or -1 where messages can give none.
 * Digests differ between keys with different names.
 */
RowKey *
key_find(Relation table, const int *column_of, const Bitmapset *wanted, const char *name)
{
	RowKey *key = NULL;
	ListCell *cell;

	foreach(cell, RelationGetIndexList(table))
	{
		Relation index = index_open(lfirst_oid(cell), AccessShareLock);

		if (key == NULL && serves(index, column_of, wanted))
			key = key_of_index(table, index, column_of, name);
		index_close(index, AccessShareLock);
	}
	return key;
}

/* The values point into the tuple, which is of the target's type.  A truncate's has no key. */
void
key_of_tuple(const RowKey *key, HeapTuple tuple, TupleDesc desc, Datum *values)
{
	for (int i = 0; i < key->count; i++)
	{
		bool isnull;

		values[i] = heap_getattr(tuple, key->parts[i].column + 1, desc, &isnull);
		Assert(!isnull);
	}
}

static Digest
add_part(Digest digest, const KeyPart *part, Datum value)
{
	if (part->hash != NULL)
	{
		for (size_t i = 0; i < lengthof(digest.halves); i++)
			digest.halves[i] = DatumGetUInt64(FunctionCall2Coll(part->hash, part->collation, value,
																UInt64GetDatum(digest.halves[i])));
		return digest;
	}
	if (part->typbyval)
		return digest_add(digest, &value, sizeof(value));
	if (part->typlen == -1)
	{
		const struct varlena *bytes = PG_DETOAST_DATUM_PACKED(value);

		return digest_add(digest, VARDATA_ANY(bytes), VARSIZE_ANY_EXHDR(bytes));
	}
	return digest_add(digest, DatumGetPointer(value), datumGetSize(value, false, part->typlen));
}

/* Keys that the index holds equal have the same digest, in any session. */
Digest
key_digest(const RowKey *key, const Datum *values)
{
	Digest digest = key->seed;

	for (int i = 0; i < key->count; i++)
		digest = add_part(digest, &key->parts[i], values[i]);
	return digest;
}
