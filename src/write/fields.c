/*
 * fields.c
 *	  Matches the fields of a record to the names of columns.
 *
 * A column takes the field of its own name, or else the one that differs from
 * it only in case and underscores.  Of a repeated field the last one counts, as
 * in jsonb.
 */
#include "postgres.h"

#include "write/fields.h"

/* Messages mostly have their fields in one order, so each place remembers its column. */
#define REMEMBERED_PLACES 128

typedef struct Wanted
{
	Text name;		/* NULL data for a column that takes no field */
	int next_alike; /* a later column with the same loose name, or -1 */
	bool exact;
	const Member *match;
	const Member *rival; /* a second loose match */
} Wanted;

struct FieldMatcher
{
	int count;
	int column_at[REMEMBERED_PLACES];
	Wanted columns[FLEXIBLE_ARRAY_MEMBER];
};

static inline unsigned char
lowered(char c)
{
	return c >= 'A' && c <= 'Z' ? c + ('a' - 'A') : c;
}

static bool
loosely_equal(Text a, Text b)
{
	for (int i = 0, j = 0;; i++, j++)
	{
		while (i < a.length && a.data[i] == '_')
			i++;
		while (j < b.length && b.data[j] == '_')
			j++;
		if (i == a.length || j == b.length)
			return i == a.length && j == b.length;
		if (lowered(a.data[i]) != lowered(b.data[j]))
			return false;
	}
}

/* The first column from "start" on that a name matches, or -1. */
static int
find_column(const FieldMatcher *matcher, Text name, int start)
{
	for (int i = start; i < matcher->count; i++)
	{
		if (matcher->columns[i].name.data != NULL && loosely_equal(matcher->columns[i].name, name))
			return i;
	}
	return -1;
}

/* A name may be NULL. */
FieldMatcher *
fields_create(const char *const *names, int count)
{
	FieldMatcher *matcher = palloc0(offsetof(FieldMatcher, columns) + count * sizeof(Wanted));

	matcher->count = count;
	for (int i = count - 1; i >= 0; i--)
	{
		if (names[i] == NULL)
			continue;
		matcher->columns[i].name = text_of(pstrdup(names[i]));
		matcher->columns[i].next_alike = find_column(matcher, matcher->columns[i].name, i + 1);
	}
	for (int i = 0; i < REMEMBERED_PLACES; i++)
		matcher->column_at[i] = -1;
	return matcher;
}

static inline void
offer(Wanted *column, const Member *member, bool exact)
{
	if (exact)
		column->rival = NULL;
	else if (column->exact)
		return;
	else if (column->match != NULL && !text_equal(column->match->name, member->name))
		column->rival = column->match;
	column->match = member;
	column->exact = exact;
}

/* Returns how many fields some column wants.  The members must stay while fields_get is used. */
int
fields_match(FieldMatcher *matcher, const Members *record)
{
	int matches = 0;

	for (int i = 0; i < matcher->count; i++)
	{
		matcher->columns[i].exact = false;
		matcher->columns[i].match = matcher->columns[i].rival = NULL;
	}

	for (int place = 0; place < record->count; place++)
	{
		const Member *member = &record->items[place];
		int *remembered = &matcher->column_at[place % REMEMBERED_PLACES];
		int column = *remembered;
		bool exact = column >= 0 && text_equal(matcher->columns[column].name, member->name);

		if (!exact && (column < 0 || !loosely_equal(matcher->columns[column].name, member->name)))
			column = *remembered = find_column(matcher, member->name, 0);

		matches += column >= 0;
		for (; column >= 0; column = matcher->columns[column].next_alike, exact = false)
			offer(&matcher->columns[column], member,
				  exact || text_equal(matcher->columns[column].name, member->name));
	}
	return matches;
}

/* The column's value, or NULL if no field matches.  It is an error if two do. */
const Value *
fields_get(const FieldMatcher *matcher, int column)
{
	const Wanted *wanted = &matcher->columns[column];

	if (wanted->rival != NULL)
		ereport(ERROR, errcode(ERRCODE_DATA_EXCEPTION),
				errmsg("both \"%s\" and \"%s\" match \"%s\"", text_cstring(wanted->rival->name),
					   text_cstring(wanted->match->name), wanted->name.data),
				errhint("Choose one with the option \"columns\"."));
	return wanted->match != NULL ? &wanted->match->value : NULL;
}
