/*
 * sources.c
 *	  Where each column of a mapping comes from, by its name and the option "columns".
 */
#include "postgres.h"

#include "parser/scansup.h"

#include "store/column_options.h"
#include "util/words.h"
#include "write/sources.h"

/* The writable column that an entry names exactly, or else as SQL would read the name; or -1. */
int
source_column_named(const MappingSpec *spec, const char *name)
{
	char *const spellings[] = {pstrdup(name), folded(name)};

	for (size_t s = 0; s < lengthof(spellings); s++)
	{
		truncate_identifier(spellings[s], (int) strlen(spellings[s]), false);
		for (int i = 0; i < spec->ncolumns; i++)
		{
			const Column *column = &spec->columns[i];

			if (column->name != NULL && !column->generated &&
				strcmp(column->name, spellings[s]) == 0)
				return i;
		}
	}
	return -1;
}

/* One for each column.  Each entry of the option must name a column. */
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

		if (column->name == NULL || column->generated)
			continue;
		rules.column = psprintf("column \"%s\" of %s", column->name, spec->name);
		sources[i].part = part_by_name(column->name);
		sources[i].origin = sources[i].part != PART_NONE ? FROM_PART : FROM_FIELD;
		sources[i].converter = converter_create(column->type, column->typmod, &rules);
	}
	foreach(cell, column_options(options))
	{
		const ColumnOption *entry = lfirst(cell);
		Source *source = &sources[source_column_named(spec, entry->name)];

		source->meaning = entry->meaning;
		source->path = entry->path;
		if (entry->path.text != NULL)
			source->origin = entry->path.root == ROOT_KEY		? FROM_KEY
							 : entry->path.root == ROOT_HEADERS ? FROM_HEADER
																: FROM_PATH;
	}
	return sources;
}
