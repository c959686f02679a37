import { render } from "preact";

render(<h1>oncelog</h1>, document.body);
