/*
 * sources.c
 *	  Where each column of a mapping comes from, by its name and the option "columns".
 */
#include "postgres.h"

#include "parser/scansup.h"

#include "store/column_options.h"
#include "util/words.h"
#include "write/sources.h"

static bool
is_writable(const Column *column)
{
	return column->name != NULL && !column->generated;
}

/* The writable column of that name exactly, or else as SQL would read the name; or -1. */
int
source_find_column(const MappingSpec *spec, const char *name)
{
	char *const spellings[] = {pstrdup(name), folded(name)};

	for (size_t s = 0; s < lengthof(spellings); s++)
	{
		truncate_identifier(spellings[s], (int) strlen(spellings[s]), false);
		for (int i = 0; i < spec->ncolumns; i++)
		{
			if (is_writable(&spec->columns[i]) && strcmp(spec->columns[i].name, spellings[s]) == 0)
				return i;
		}
	}
	return -1;
}

/* The same for a name in an option, where it is an error if there is none. */
int
source_column_named(const MappingSpec *spec, const char *name, const char *option)
{
	int found = source_find_column(spec, name);
	List *names = NIL;

	if (found >= 0)
		return found;
	for (int i = 0; i < spec->ncolumns; i++)
	{
		if (is_writable(&spec->columns[i]))
			names = lappend(names, unconstify(char *, spec->columns[i].name));
	}
	ereport(ERROR, errcode(ERRCODE_UNDEFINED_COLUMN),
			errmsg("option \"%s\" names \"%s\", which is not a writable column of %s", option, name,
				   spec->name),
			errhint_nearest(name, names,
							strcmp(option, "columns") == 0
								? "Its keys are columns, and its values are paths."
								: "Name a column that messages fill."));
}

/* One for each column.  It is an error if an entry of the option names none. */
Source *
sources_create(const MappingSpec *spec)
{
	const Options *options = spec->options;
	Source *sources = palloc0(spec->ncolumns * sizeof(Source));
	ConvertRules rules = {{options->time_unit,
						   options->time_zone != NULL ? time_zone_named(options->time_zone) : NULL},
						  options->empty_is_null,
						  spec->warnings};
	ListCell *cell;

	if (options->time_zone != NULL && rules.time.zone == NULL)
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("this server does not know the time zone \"%s\"", options->time_zone),
				errhint("Set the option time_zone again."));
	for (int i = 0; i < spec->ncolumns; i++)
	{
		const Column *column = &spec->columns[i];

		if (!is_writable(column))
			continue;
		rules.column = psprintf("column \"%s\" of %s", column->name, spec->name);
		sources[i].part = part_by_name(column->name);
		sources[i].origin = sources[i].part != PART_NONE ? FROM_PART : FROM_FIELD;
		sources[i].converter = converter_create(column->type, column->typmod, &rules);
	}
	foreach(cell, column_options(options))
	{
		const ColumnOption *entry = lfirst(cell);
		Source *source = &sources[source_column_named(spec, entry->name, "columns")];

		source->meaning = entry->meaning;
		source->path = entry->path;
		if (entry->path.text != NULL)
			source->origin = entry->path.root == ROOT_KEY		? FROM_KEY
							 : entry->path.root == ROOT_HEADERS ? FROM_HEADER
																: FROM_PATH;
	}
	return sources;
}
