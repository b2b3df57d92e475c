/*
 * supersede.c
 *	  Keeps the replay of a dead letter from undoing the messages after it.
 *
 * A letter carries a digest of its row's key.  Each batch looks up the keys
 * that it has written, and marks the letters that came before:
 *
 *	superseded_by	nothing of the letter would be left, so a replay drops it
 *	newer_columns	a merge has written these, so a replay leaves them alone
 *	doubtful		the row may have been written, so a replay must not replace it
 *
 * A letter whose row cannot be told, being unreadable or meant for "rows" or a
 * transform, carries a digest of its Kafka key instead.  A later message with
 * that key speaks of the same row only if the topic is keyed by its rows' key:
 * orders are often keyed by their customer.  Otherwise it only casts doubt.
 *
 * Digests depend on the table and the options, so a letter also carries a hash
 * of those, its basis, and is identified anew when they change.
 */
#include "postgres.h"

#include "utils/memutils.h"

#include "run/supersede.h"
#include "util/attempt.h"
#include "util/words.h"

typedef enum Mark
{
	MARK_SUPERSEDED,
	MARK_MERGED,
	MARK_DOUBTFUL,
	MARK_TRUNCATED /* it concerns every letter of its topic */
} Mark;

/* That a message has written a row. */
typedef struct Note
{
	Digest digest;
	Mark mark;
	bool by_kafka_key;
	const Message *message;
	const bool *given; /* under merge */
} Note;

struct Supersession
{
	const char *job;
	const char *topic;
	Shaper *shaper;
	Target *target; /* NULL if no letter can be superseded */
	Warnings *warnings;
	int64 basis;
	Digest kafka_seed;
	bool has_letters; /* in any topic of the job, since several may share the table */
	bool keys_agree;  /* so far, each message's tombstone would have deleted its rows */

	MemoryContext context; /* of the batch */
	List *notes;
};

/* The arguments and results of the calls that may fail on a message. */
typedef struct KeyQuestion
{
	Supersession *supersession;
	const Message *messages;
	TableRow **rows;
	int count;
	bool answer;
	Digest digest;
	List *columns;
} KeyQuestion;

static Digest
kafka_key_digest(const Supersession *supersession, const Message *message)
{
	return digest_add(supersession->kafka_seed, message->key != NULL ? VARDATA(message->key) : "",
					  part_length(message->key));
}

static void
find_row_key(void *arg)
{
	KeyQuestion *question = arg;
	Shaper *shaper = question->supersession->shaper;
	Datum key[INDEX_MAX_KEYS];

	if (!shape_key(shaper, question->messages, key))
		return;
	question->digest = key_digest(shaper->target->key, key);
	if (shaper->target->mode == WRITE_MERGE)
		question->columns = shape_given_columns(shaper, question->messages);
	question->answer = true;
}

/* Returns whether the question could be put.  A message that is too bad for it is no error here. */
static bool
ask(void (*body)(void *arg), KeyQuestion *question)
{
	ErrorData *error = attempt(body, question);

	if (error != NULL && blame_is_environment(error))
		ReThrowError(error);
	return error == NULL;
}

static KeyQuestion
row_key_of(Supersession *supersession, const Message *message)
{
	KeyQuestion question = {supersession, message};

	ask(find_row_key, &question);
	return question;
}

static Message
tombstone_of(const Message *message)
{
	Message tombstone = *message;

	tombstone.value = NULL;
	return tombstone;
}

/* Sets a letter's digest and basis. */
void
supersede_identify(Supersession *supersession, DeadLetter *letter)
{
	KeyQuestion row;

	if (supersession->target == NULL)
		return;
	row = row_key_of(supersession, &letter->message);

	/* Version 0.1.0 superseded by the Kafka key alone, and stored no basis. */
	if (letter->basis == 0 && letter->superseded_by != NO_OFFSET)
	{
		Message tombstone = tombstone_of(&letter->message);
		KeyQuestion deleted = row_key_of(supersession, &tombstone);

		letter->doubtful =
			!row.answer || !deleted.answer || digest_compare(&row.digest, &deleted.digest) != 0;
		if (letter->doubtful)
			letter->superseded_by = NO_OFFSET;
	}
	letter->basis = supersession->basis;
	letter->has_digest = true;
	letter->digest = row.answer ? row.digest : kafka_key_digest(supersession, &letter->message);
}

/*
 * Partitions have no order between them, so there the message that is applied
 * later wins, unless it was produced earlier.  Within one, offsets decide, except
 * that they start again in a topic that is made again.
 */
static bool
comes_after(const Message *message, const DeadLetter *letter, bool is_replay)
{
	const Message *own = &letter->message;
	bool timed = message->has_timestamp && own->has_timestamp;

	if (message->partition != own->partition || strcmp(message->topic, own->topic) != 0)
		return !timed || message->timestamp >= own->timestamp;
	return message->offset > own->offset ||
		   (!is_replay && letter->is_old && timed && message->timestamp > own->timestamp);
}

/* Supersedes the topic's letters from before a truncate or, for NULL, identifies them anew. */
static void
review_letters(Supersession *supersession, const Message *truncate)
{
	MemoryContext page =
		AllocSetContextCreate(CurrentMemoryContext, "kafka_source letters", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(page);
	int64 last_id = 0;
	List *letters;

	while ((letters = dead_letters_lock(supersession->job, supersession->topic, last_id)) != NIL)
	{
		ListCell *cell;

		last_id = ((DeadLetter *) llast(letters))->id;
		foreach(cell, letters)
		{
			DeadLetter *letter = lfirst(cell);

			if (truncate == NULL)
				supersede_identify(supersession, letter);
			else if (letter->superseded_by == NO_OFFSET && comes_after(truncate, letter, false))
				letter->superseded_by = truncate->offset;
		}
		dead_letters_mark(supersession->job, letters);
		MemoryContextReset(page);
	}
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(page);
}

/* Before any message is applied, the topic's letters get the digests that it will look for. */
Supersession *
supersede_open(const Job *job, const char *topic, Shaper *shaper, Warnings *warnings)
{
	Supersession *supersession = palloc(sizeof(Supersession));
	Target *target = shaper->target;
	Digest basis;

	*supersession = (Supersession){job->name, topic, shaper, NULL, warnings, .keys_agree = true};
	if (target == NULL || !target_replaces_rows(target))
		return supersession;

	basis = digest_add(target->key->seed, job->stored_options, VARSIZE(job->stored_options));
	basis = digest_add(basis, job->topic_options, VARSIZE(job->topic_options));
	supersession->target = target;
	supersession->basis = (int64) (basis.halves[0] >> 1 | 1);
	supersession->kafka_seed = digest_add_text(digest_add_text(target->key->seed, "topic"), topic);
	supersession->has_letters = dead_letters_exist(job->name);
	if (supersession->has_letters &&
		dead_letters_have_other_basis(job->name, topic, supersession->basis))
		review_letters(supersession, NULL);
	return supersession;
}

/* The notes are kept in the current memory context. */
void
supersede_begin_batch(Supersession *supersession)
{
	supersession->context = CurrentMemoryContext;
	supersession->notes = NIL;
}

/* Rows are noted only while there is a letter that they could concern. */
void
supersede_expect_letter(Supersession *supersession)
{
	supersession->has_letters = true;
}

/* Sets "answer" if some row has another key than its message's tombstone would look for. */
static void
compare_keys(void *arg)
{
	KeyQuestion *question = arg;
	Supersession *supersession = question->supersession;
	const Target *target = supersession->target;

	MemoryContextSwitchTo(supersession->shaper->scratch);
	for (; question->count > 0 && supersession->keys_agree; question->rows++, question->count--)
	{
		const TableRow *row = question->rows[0];
		Message tombstone = tombstone_of(&question->messages[row->message]);
		Datum written[INDEX_MAX_KEYS];
		Datum deleted[INDEX_MAX_KEYS];

		if (tombstone.key == NULL || row->operation == OPERATION_DELETE)
			continue;
		MemoryContextReset(supersession->shaper->scratch);
		key_of_tuple(target->key, row->tuple, target->desc, written);
		supersession->keys_agree = shape_key(supersession->shaper, &tombstone, deleted);
		question->answer =
			supersession->keys_agree && key_compare(target->key, written, deleted) != 0;
		if (question->answer)
			return;
	}
}

/* A tombstone that gives no key at all is an error when it comes, and needs no warning. */
static void
check_agreement(Supersession *supersession, const Message *messages, TableRow **rows, int count)
{
	KeyQuestion question = {supersession, messages, rows, count};
	ErrorData *error = attempt(compare_keys, &question);
	const Message *message;

	if (error == NULL && !question.answer)
		return;
	supersession->keys_agree = false;

	/* No row needed the key, so a schema or a key_format that it lacks must not hold the load. */
	if (error != NULL && (error->sqlerrcode == ERRCODE_CONNECTION_FAILURE ||
						  error->sqlerrcode == ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE))
		return;
	if (error != NULL && blame_is_environment(error))
		ReThrowError(error);
	message = &messages[question.rows[0]->message];
	if (warnings_first(supersession->warnings, psprintf("keys of %s", supersession->topic)))
		ereport(
			WARNING,
			errmsg("the key of topic \"%s\" partition %d offset " INT64_FORMAT
				   " is not the key of its row in %s",
				   message->topic, message->partition, message->offset, supersession->target->name),
			errdetail("The message's key is \"%s\". A tombstone with it would miss the row.",
					  printable(pnstrdup(VARDATA(message->key), NAMEDATALEN))),
			errhint("If the topic has tombstones, fill the key columns from the key, with a path "
					"such as \"key\" in the option \"columns\"."));
}

static void
add_note(Supersession *supersession, Note note)
{
	supersession->notes =
		lappend(supersession->notes, memcpy(palloc(sizeof(Note)), &note, sizeof(Note)));
}

/* Under a version, it is the replay that finds out which of the two is newer. */
static void
note_row(Supersession *supersession, const Message *message, const TableRow *row)
{
	const Target *target = supersession->target;
	bool is_delete = row->operation == OPERATION_DELETE;
	Datum key[INDEX_MAX_KEYS];
	Note note = {.message = message};

	if (row->operation == OPERATION_TRUNCATE)
	{
		add_note(supersession, (Note){.mark = MARK_TRUNCATED, .message = message});
		return;
	}
	if (!is_delete && target->mode == WRITE_MERGE)
		note.given = memcpy(palloc(target->ncolumns), row->given, target->ncolumns);
	note.mark = is_delete														  ? MARK_SUPERSEDED
				: target->version >= 0 || (row->is_partial && note.given == NULL) ? MARK_DOUBTFUL
				: note.given != NULL											  ? MARK_MERGED
																				  : MARK_SUPERSEDED;
	key_of_tuple(target->key, row->tuple, target->desc, key);
	note.digest = key_digest(target->key, key);
	add_note(supersession, note);

	note.by_kafka_key = true;
	note.digest = kafka_key_digest(supersession, message);
	if (message->key == NULL || !supersession->keys_agree)
	{
		note.mark = MARK_DOUBTFUL;
		note.given = NULL;
	}
	add_note(supersession, note);
}

/* Takes rows that have their effects.  The messages must stay until supersede_letters. */
void
supersede_note_rows(Supersession *supersession, const Message *messages, TableRow **rows, int count)
{
	MemoryContext caller;

	if (supersession->target == NULL)
		return;

	/* Debezium takes the key from the row. */
	if (supersession->keys_agree && supersession->shaper->options->envelope != ENVELOPE_DEBEZIUM)
		check_agreement(supersession, messages, rows, count);

	caller = MemoryContextSwitchTo(supersession->context);
	for (int i = 0; supersession->has_letters && i < count; i++)
	{
		if (rows[i]->effect != EFFECT_PASSED_OVER && rows[i]->effect != EFFECT_ORPHANED)
			note_row(supersession, &messages[rows[i]->message], rows[i]);
	}
	MemoryContextSwitchTo(caller);
}

int
supersede_count_notes(const Supersession *supersession)
{
	return list_length(supersession->notes);
}

/* Goes back to an earlier count, after the rows were rolled back. */
void
supersede_undo_notes(Supersession *supersession, int count)
{
	supersession->notes = list_truncate(supersession->notes, count);
}

static bool
has_all_columns(const Target *target, const Note *note, List *columns)
{
	for (int i = 0; i < target->ncolumns; i++)
	{
		if (!note->given[i] && target->columns[i].name != NULL &&
			words_contain(columns, target->columns[i].name))
			return false;
	}
	return true;
}

static void
apply_note(Supersession *supersession, DeadLetter *letter, const Note *note, const KeyQuestion *row)
{
	const Target *target = supersession->target;

	if (note->mark == MARK_SUPERSEDED ||
		(note->mark == MARK_MERGED && row->answer && has_all_columns(target, note, row->columns)))
		letter->superseded_by = note->message->offset;
	letter->doubtful |= note->mark == MARK_DOUBTFUL;

	/* Such a key may be that of all messages, and the next has nothing to add. */
	if (note->mark == MARK_DOUBTFUL && note->by_kafka_key && note->given == NULL)
		letter->has_digest = false;

	for (int i = 0; note->given != NULL && i < target->ncolumns; i++)
	{
		if (note->given[i] && !words_contain(letter->newer_columns, target->columns[i].name))
			letter->newer_columns =
				lappend(letter->newer_columns, unconstify(char *, target->columns[i].name));
	}
}

/* Applies the notes with the letter's digest, of some sorted ones.  Returns whether it changed. */
static bool
mark_letter(Supersession *supersession, DeadLetter *letter, const Note *notes, int count,
			bool is_replay)
{
	const Note *note = bsearch(&letter->digest, notes, count, sizeof(Note), digest_compare);
	int columns = list_length(letter->newer_columns);
	bool doubtful = letter->doubtful;
	KeyQuestion row = {0};

	if (note->mark != MARK_DOUBTFUL && supersession->target->mode == WRITE_MERGE &&
		strcmp(letter->message.topic, supersession->topic) == 0)
		row = row_key_of(supersession, &letter->message);
	while (note > notes && digest_compare(note - 1, note) == 0)
		note--;
	for (; note < notes + count && digest_compare(note, &letter->digest) == 0 &&
		   letter->superseded_by == NO_OFFSET;
		 note++)
	{
		if (comes_after(note->message, letter, is_replay))
			apply_note(supersession, letter, note, &row);
	}
	return letter->superseded_by != NO_OFFSET || letter->doubtful != doubtful ||
		   !letter->has_digest || list_length(letter->newer_columns) != columns;
}

static int
compare_notes(const void *left, const void *right)
{
	const Note *a = left;
	const Note *b = right;
	int order = digest_compare(a, b);

	return order != 0 ? order : (a->message > b->message) - (a->message < b->message);
}

/* Marks the letters that the batch's rows concern, once its own letters are stored. */
void
supersede_letters(Supersession *supersession, bool is_replay)
{
	int count = list_length(supersession->notes);
	Note *notes = palloc(count * sizeof(Note));
	Digest *digests = palloc(count * sizeof(Digest));
	MemoryContext page;
	LetterCursor *found;
	List *letters;

	if (count == 0)
		return;
	for (int i = 0; i < count; i++)
	{
		notes[i] = *(Note *) list_nth(supersession->notes, i);
		if (notes[i].mark == MARK_TRUNCATED)
			review_letters(supersession, notes[i].message);
	}
	qsort(notes, count, sizeof(Note), compare_notes);
	for (int i = 0; i < count; i++)
		digests[i] = notes[i].digest;

	found = dead_letters_lock_digests(digests, count);
	page = AllocSetContextCreate(supersession->context, "kafka_source letters",
								 ALLOCSET_DEFAULT_SIZES);
	MemoryContextSwitchTo(page);
	while ((letters = dead_letters_next(found)) != NIL)
	{
		List *changed = NIL;
		ListCell *cell;

		foreach(cell, letters)
		{
			if (mark_letter(supersession, lfirst(cell), notes, count, is_replay))
				changed = lappend(changed, lfirst(cell));
		}
		dead_letters_mark(supersession->job, changed);
		MemoryContextReset(page);
	}
	MemoryContextSwitchTo(supersession->context);
	MemoryContextDelete(page);
}
