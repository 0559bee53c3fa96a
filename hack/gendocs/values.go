package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"go.yaml.in/yaml/v3"
)

// A longer default would crowd its row out.
const maxDefault = 60

// schema is the part of a JSON schema that tells a section from a value.
type schema struct {
	Properties map[string]schema `json:"properties"`
	Enum       []string          `json:"enum"`
}

// valueTable lists a chart's values with their defaults and comments.
func valueTable(chart string) (string, error) {
	valuesText, valuesErr := os.ReadFile(filepath.Join(chart, "values.yaml"))
	schemaText, schemaErr := os.ReadFile(filepath.Join(chart, "values.schema.json"))
	var document yaml.Node
	var root schema
	if err := errors.Join(valuesErr, schemaErr, yaml.Unmarshal(valuesText, &document),
		json.Unmarshal(schemaText, &root)); err != nil {
		return "", err
	}
	rows := table{{"Value", "Default", "Meaning"}}
	err := addValues(&rows, "", document.Content[0], root)
	return rows.String(), err
}

func addValues(rows *table, prefix string, section *yaml.Node, parent schema) error {
	for i := 0; i < len(section.Content); i += 2 {
		key, value := section.Content[i], section.Content[i+1]
		path := prefix + key.Value
		text := prose(strings.ReplaceAll("\n"+key.HeadComment, "\n#", " "))
		own, known := parent.Properties[key.Value]
		if !known {
			return fmt.Errorf("values.yaml has %s, which the schema would refuse; add it there", path)
		}
		if own.Properties != nil {
			if text != "" {
				rows.add(code(path), "", text)
			}
			if err := addValues(rows, path+".", value, own); err != nil {
				return err
			}
			continue
		}
		shown, err := oneLine(value)
		if err != nil {
			return fmt.Errorf("%s: %w", path, err)
		}
		if own.Enum != nil {
			text = strings.TrimPrefix(text+". One of "+code(own.Enum...), ". ")
		}
		rows.add(code(path), shown, text)
	}
	return nil
}

func oneLine(value *yaml.Node) (string, error) {
	if value.Kind != yaml.ScalarNode {
		value.Style = yaml.FlowStyle
	}
	text, err := yaml.Marshal(value)
	if len(text) > maxDefault {
		return "In values.yaml", err
	}
	return code(strings.TrimSpace(string(text))), err
}
