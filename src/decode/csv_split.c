/*
 * csv_split.c
 *	  Finds the lines of CSV and the fields of a line, as COPY does.
 *
 * Unlike COPY, it passes over blank lines and lets the kinds of line end mix.
 * COPY's own parser is bound to a relation, and costs far too much to start for
 * each message.
 */
#include "decode/csv_split.h"

#include "core/host.h"

static inline bool
ends_line(char c)
{
	return c == '\n' || c == '\r';
}

/* Takes the next line that is not blank off the text, without its line end. */
CsvLine
csv_next_line(const CsvDialect *dialect, Text *rest, Text *line)
{
	const char *at = rest->data;
	const char *end = at + rest->length;
	bool blank = true;

	while (blank && at < end)
	{
		bool quoted = false;

		line->data = at;
		while (at < end && (*at == ' ' || *at == '\t') && *at != dialect->delimiter)
			at++;
		blank = at == end || ends_line(*at);
		for (; at < end && (quoted || !ends_line(*at)); at++)
			quoted ^= *at == dialect->quote;
		if (quoted)
			return CSV_OPEN_QUOTE;
		line->length = (int) (at - line->data);
		at += at < end;
	}
	*rest = (Text){at, (int) (end - at)};
	return blank ? CSV_END : CSV_LINE;
}

/* A quote may open anywhere in a field, and two within quotes stand for one. */
static Text
unquoted(char quote, Text field, int quotes)
{
	bool quoted = false;
	int length = 0;
	char *copy;

	if (quotes == 2 && field.data[0] == quote && field.data[field.length - 1] == quote)
		return (Text){field.data + 1, field.length - 2};

	copy = host_alloc(field.length, 1);
	for (int i = 0; i < field.length; i++)
	{
		if (field.data[i] != quote)
			copy[length++] = field.data[i];
		else if (quoted && i + 1 < field.length && field.data[i + 1] == quote)
			copy[length++] = field.data[i++];
		else
			quoted = !quoted;
	}
	return (Text){copy, length};
}

/*
 * The fields of a line from csv_next_line, as text or null, without names.  If
 * there are more than there is room for, the others are only counted.
 */
void
csv_split_line(const CsvDialect *dialect, Text line, Members *fields)
{
	const char delimiter = dialect->delimiter;
	const char quote = dialect->quote;

	fields->count = 0;
	for (int at = 0; at <= line.length; at++)
	{
		Value field = {.kind = VALUE_TEXT, .text = {line.data + at, 0}};
		int quotes = 0;

		for (; at < line.length && (line.data[at] != delimiter || (quotes & 1)); at++)
			quotes += line.data[at] == quote;
		field.text.length = (int) (line.data + at - field.text.data);

		if (fields->count++ >= fields->capacity)
			continue;
		if (quotes > 0)
			field.text = unquoted(quote, field.text, quotes);
		else if (text_equal(field.text, dialect->null))
			field.kind = VALUE_NULL;
		fields->items[fields->count - 1].value = field;
	}
}
