/* parse_module.c - parse a whole file: the version line, then definitions or one bare body, then the metadata.
 * TVM's importers add a prelude to a model, a library of definitions that use features which ampc refuses. So an error
 * in any definition but @main is not reported at once. It is kept until the inliner needs that definition, and the
 * parser skips to the next `def`. That is safe because definitions never nest. */
#include "frontend/relay/parser.h"
#include "support/integer.h"

#define TEXT_VERSION "0.0.5"

Definition *parse_global(Parser *parser, Span *span) {
    Lexer *lexer = &parser->lexer;
    size_t begin = lexer->span.end, end = lexer_name_end(lexer);
    if (!lexer_at(lexer, "@") || end == begin) {
        parser_error_expected(parser, "a name such as @main");
        return NULL;
    }
    *span = (Span){lexer->span.begin, end, lexer->span.line};
    NameEntry *entry = name_table_enter(&parser->module->globals, (const char *)lexer->text.data + begin, end - begin);
    if (!entry->value) entry->value = arena_copy(parser->context, &(Definition){entry->name}, sizeof(Definition));
    lexer_resume(lexer, end);
    return entry->value;
}

/* Takes back the diagnostics that were recorded after `last`. */
static const Diagnostic *withdraw_diagnostics(Context *context, Diagnostic *last) {
    Diagnostic **link = last ? &last->next : &context->diagnostics;
    const Diagnostic *withdrawn = *link;
    *link = NULL;
    context->last_diagnostic = last;
    return withdrawn;
}

/* definition: def @name function | @name = primfn ... */
static bool parse_definition(Parser *parser, bool *skip_rest) {
    Context *context = parser->context;
    bool is_relay = lexer_accept(&parser->lexer, "def");
    Function *function = NEW(context, Function);
    Definition *definition = parse_global(parser, &function->span);
    if (!definition) return false;
    if (++parser->definitions > MAX_DEFINITIONS)
        return diagnose_error(context, function->span, "the text is over the limit of %d definitions", MAX_DEFINITIONS);
    if (definition->function) {
        diagnose_error(context, function->span, "@%s is defined twice", definition->name);
        return diagnose_note(context, definition->function->span, "it is first defined here");
    }
    definition->function = function;
    parser->definition = definition;

    Diagnostic *last = context->last_diagnostic;
    if (!is_relay)
        diagnose_error(context, function->span, "@%s is a primfn; print the module before TVM lowers it to TIR",
                       definition->name);
    *skip_rest = !is_relay || !parse_function(parser, function);
    if (!*skip_rest) return true;
    bool is_over_limit = parser->terms > MAX_TERMS || parser->expressions > MAX_EXPRESSIONS;
    if (is_over_limit || !strcmp(definition->name, "main")) return false;
    definition->problem = withdraw_diagnostics(context, last);
    return true;
}

static bool at_definition(const Lexer *lexer) {
    if (!lexer_at(lexer, "@")) return lexer_at(lexer, "def");
    Lexer ahead = *lexer;
    lexer_skip(&ahead);
    return lexer_accept(&ahead, "=") && lexer_at(&ahead, "primfn");
}

static bool at_data_type(const Lexer *lexer) {
    return lexer_at(lexer, "type") || lexer_at(lexer, "extern");
}

/* Skips a token, but records it if it is a variable's name. TVM numbers names that clash anywhere in the module, so
 * parameters.c needs to know those in skipped text too. */
static void skip_token(Parser *parser) {
    Lexer *lexer = &parser->lexer;
    if (lexer_at(lexer, "%")) {
        size_t begin = lexer->span.end, end = lexer_name_end(lexer);
        if (lexer_byte(lexer, end - 1) == ':') end--;
        name_table_enter(&parser->module->variables, (const char *)lexer->text.data + begin, end - begin);
    }
    lexer_skip(lexer);
}

static bool parse_definitions(Parser *parser) {
    Lexer *lexer = &parser->lexer;
    for (bool skipping = false; lexer->kind != TOKEN_END;) {
        if (!parser_count_terms(parser, 1)) return false;
        if (at_definition(lexer)) {
            if (!parse_definition(parser, &skipping)) return false;
            continue;
        }
        parser->has_data_types |= at_data_type(lexer);
        skipping |= at_data_type(lexer) || lexer_at(lexer, "attributes");
        if (!skipping || lexer->kind == TOKEN_OPEN_COMMENT) return parser_error_expected(parser, "'def'");
        skip_token(parser);
    }
    const NameEntry *entry = name_table_find(&parser->module->globals, "main", strlen("main"));
    parser->module->entry = entry ? entry->value : NULL;
    if (entry && parser->module->entry->function) return true;
    diagnose_error(parser->context, WHOLE_MODEL, "there is no @main to compile");
    if (parser->definition)
        diagnose_note(parser->context, parser->definition->function->span, "if this is the entry, rename it to @main");
    return false;
}

static bool parse_bare_body(Parser *parser) {
    Definition *entry = NEW(parser->context, Definition);
    *entry = (Definition){.name = "main", .function = NEW(parser->context, Function)};
    entry->function->span = parser->lexer.span;
    parser->definition = parser->module->entry = entry;
    parser->function = entry->function;
    entry->function->result = parse_body(parser);
    if (!entry->function->result) return false;
    return parser->lexer.kind == TOKEN_END || parser_error_expected(parser, "the end of the file");
}

/* header: #[version = "0.0.5"] */
static bool parse_header(Parser *parser) {
    Lexer *lexer = &parser->lexer;
    if (!lexer_accept(lexer, "#")) return true;
    if (!parser_expect(parser, "[") || !parser_expect(parser, "version") || !parser_expect(parser, "=")) return false;
    if (lexer_accept(lexer, "\"" TEXT_VERSION "\"")) return parser_expect(parser, "]");
    return parser_error_expected(parser, "version \"" TEXT_VERSION "\"");
}

/* Attributes refer to the metadata, so it is read first. */
static bool read_metadata(Parser *parser) {
    Lexer ahead = parser->lexer;
    if (!memchr(ahead.text.data + ahead.span.begin, '#', ahead.text.size - ahead.span.begin)) return true;
    while (ahead.kind != TOKEN_END && ahead.kind != TOKEN_OPEN_COMMENT) lexer_skip(&ahead);
    if (!lexer_at(&ahead, "#[metadata]")) return true;
    Bytes json = {ahead.text.data + ahead.span.end, ahead.text.size - ahead.span.end};
    parser->module->metadata = metadata_read(parser->context, json, ahead.span);
    return parser->module->metadata;
}

static bool check_is_text(Context *context, const Lexer *lexer) {
    if (lexer_has(lexer, 0, "\xFF\xFE") || lexer_has(lexer, 0, "\xFE\xFF"))
        return diagnose_error(context, WHOLE_MODEL, "the file is in UTF-16; save it as UTF-8");
    bool starts_as_onnx = lexer_has(lexer, 0, "\x08");
    if (starts_as_onnx ||
        (lexer->text.size && memchr(lexer->text.data, 0, (size_t)minimum((int64_t)lexer->text.size, 1024)))) {
        diagnose_error(context, WHOLE_MODEL, "the file is binary, not Relay text");
        return diagnose_note(context, NOWHERE, "the name of an ONNX or TFLite model must end in .onnx or .tflite");
    }
    return true;
}

Module *parse_module(Context *context, Bytes text) {
    Module *module = NEW(context, Module);
    module->globals.context = module->variables.context = context;
    Parser parser = {.context = context, .lexer = lexer_start(text), .module = module, .quoted_names.context = context};
    if (!check_is_text(context, &parser.lexer) || !parse_header(&parser)) return NULL;
    if (parser.lexer.kind == TOKEN_END) {
        diagnose_error(context, WHOLE_MODEL, "the model is empty: expected def @main(...) { ... }");
        return NULL;
    }
    if (!read_metadata(&parser)) return NULL;
    bool is_module = at_definition(&parser.lexer) || at_data_type(&parser.lexer);
    return (is_module ? parse_definitions(&parser) : parse_bare_body(&parser)) ? module : NULL;
}
