// Swagger UI would write a form's fields into the JSON editor when the body's type is changed.
const startsEachTypeAfresh = () => ({
  statePlugins: {
    oas3: {
      wrapActions: {
        setRequestContentType: (original, { oas3Actions, oas3Selectors }) => (change) => {
          const earlier = oas3Selectors.requestContentType(...change.pathMethod);
          if (earlier && earlier !== change.value) oas3Actions.setRequestBodyValue({ value: undefined, pathMethod: change.pathMethod });
          return original(change);
        },
      },
    },
  },
});

document.documentElement.classList.toggle("dark-mode", matchMedia("(prefers-color-scheme: dark)").matches);
SwaggerUIBundle({ url: "openapi.json", dom_id: "#docs", validatorUrl: null, defaultModelsExpandDepth: 0, plugins: [startsEachTypeAfresh] });
